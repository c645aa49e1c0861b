"""Compares a forest on 50,000 rows with scikit-learn-intelex, LightGBM's forest mode and onnxruntime."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from labels import FLAGS, SIZES, encoded, noisy, rmse
from learning import one_thread_session, ours, real_labels
from measure import Bench, cpu_seconds, report

FIELDS = ["x", "y", "may_yield_others", "may_be_yielded", "full", "sla", "tokens", "quota", "waiting", "estimate"]


def theirs(peer: str, training: Path, test: Path) -> dict[str, float]:
    command = [sys.executable, "-B", str(Path(__file__).with_name("peer_forest.py")), peer, str(training), str(test)]
    return dict(json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})))


def in_onnxruntime(bench: Bench, model: Path, test: pd.DataFrame) -> float:
    """Returns the CPU seconds that onnxruntime takes to predict with the Ares forest, as `ares export` writes it."""
    bench.ares("export", model, "-o", bench.scratch / "forest.onnx")
    session = one_thread_session(bench.scratch / "forest.onnx")
    headers = dict(zip(FIELDS, ["YieldScopePriority_X", "YieldScopePriority_Y", *FLAGS, *SIZES], strict=True))
    inputs = {field.name: test[[headers[field.name]]].to_numpy(float) for field in session.get_inputs()}
    return cpu_seconds(lambda: session.run(None, inputs), 1)


def peers(bench: Bench) -> None:
    training, test = noisy(real_labels(bench), 50_000, seed=2), noisy(real_labels(bench), 100_000, seed=3)
    training_file, test_file, model = (bench.scratch / name for name in ("training.csv", "test.csv", "peers.ares"))
    training.to_csv(training_file, index=False)
    test.to_csv(test_file, index=False)
    fit = bench.ares("train", training_file, "-o", model, "--threads", 1, repeats=2).cpu
    rows, truth = encoded(test)
    batch = ours(bench, (*encoded(training), rows), repeats=2)["batch"]
    error = rmse(np.fromfile(bench.scratch / "predictions", "<f8"), truth)

    intelex, lightgbm = (theirs(peer, training_file, test_file) for peer in ("scikit-learn-intelex", "LightGBM"))
    work, figures = "fit on 50,000 rows, whole process", f"intelex {intelex['fit']:.1f} s, ares {fit:.1f} s"
    report(work, figures, intelex["fit"] / fit)
    report("its test RMSE", f"intelex {intelex['rmse']:.3f}, ares {error:.3f}", error / intelex["rmse"])
    runtime = in_onnxruntime(bench, model, test)
    figures = f"intelex {intelex['batch']:.2f} s, onnxruntime {runtime:.2f} s, ares {batch:.2f} s"
    report("predict 100,000 rows with it", figures, min(intelex["batch"], runtime) / batch)
    report("LightGBM's fit, whole process", f"{lightgbm['fit']:.1f} s", lightgbm["fit"] / fit)
    report("its test RMSE", f"{lightgbm['rmse']:.3f}", error / lightgbm["rmse"])
    report("its prediction", f"{lightgbm['batch']:.2f} s", lightgbm["batch"] / batch)
