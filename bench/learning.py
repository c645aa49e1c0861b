"""Compares the forest's speed with scikit-learn and onnxruntime, on the same matrices and settings."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor

from labels import Matrix, encoded, noisy, rmse
from measure import Bench, cpu_seconds, report


def peer() -> Any:  # noqa: ANN401
    return RandomForestRegressor(n_estimators=225, max_features=0.75, n_jobs=1, random_state=0)


def real_labels(bench: Bench) -> pd.DataFrame:
    return pd.read_csv(bench.data / "cosmos/data_v3_2.csv", index_col=0)


def one_thread_session(model: bytes | Path) -> Any:  # noqa: ANN401
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def ours(bench: Bench, data: tuple[Matrix, Matrix, Matrix], repeats: int, threads: int = 1) -> dict[str, float]:
    files = [bench.scratch / name for name in ("train_x", "train_y", "test_x", "predictions")]
    for matrix, file in zip(data, files, strict=False):
        matrix.astype("<f8").tofile(file)
    command = [str(word) for word in (bench.release / "examples/forest_timing", data[0].shape[1], *files, repeats)]
    output = subprocess.check_output(command, env=os.environ | {"RAYON_NUM_THREADS": str(threads)})
    return dict(json.loads(output))


def small(bench: Bench) -> None:
    rows, labels = encoded(real_labels(bench))
    test, _ = encoded(noisy(real_labels(bench), 100_000, seed=1))
    times, forest = ours(bench, (rows, labels, test), repeats=5), peer()
    fit = cpu_seconds(lambda: forest.fit(rows, labels), repeats=5)
    report("fit on data_v3_2.csv", f"scikit-learn {fit:.3f} s, ares {times['fit']:.3f} s", fit / times["fit"])

    narrow = test.astype(np.float32)
    session = one_thread_session(to_onnx(forest, narrow[:1]).SerializeToString())
    batch = [cpu_seconds(call, 3) for call in (lambda: forest.predict(test), lambda: session.run(None, {"X": narrow}))]
    figures = f"scikit-learn {batch[0]:.2f} s, onnxruntime {batch[1]:.2f} s, ares {times['batch']:.3f} s"
    report("predict 100,000 rows", figures, min(batch) / times["batch"])
    singles = [{"X": narrow[row : row + 1]} for row in range(5000)]
    one = cpu_seconds(lambda: [session.run(None, single) for single in singles], 3) / len(singles)
    figures = f"onnxruntime {one * 1e6:.1f} µs, ares {times['one_row'] * 1e6:.1f} µs"
    report("predict one row", figures, one / times["one_row"])

    cosmos, model = bench.data / "cosmos", bench.scratch / "m.ares"
    trace = [cosmos / "Jobs_OrderBySubmitTime.csv", "--quotas", cosmos / "AU_Hierarchy.csv"]
    job = bench.ares("train", cosmos / "data_v3_2.csv", "-o", model, "--threads", 1, repeats=5).cpu
    job += bench.ares("replay", *trace, "-p", "quota", "-p", model, "--threads", 1, repeats=5).cpu
    report("train and replay on Cosmos", f"scikit-learn's fit {fit:.3f} s, ares {job:.3f} s", fit / job)


def large(bench: Bench) -> None:
    real = real_labels(bench)
    (rows, labels), (test, truth) = encoded(noisy(real, 100_000, seed=2)), encoded(noisy(real, 20_000, seed=3))
    times, forest = ours(bench, (rows, labels, test), repeats=1), peer()
    fit = cpu_seconds(lambda: forest.fit(rows, labels), repeats=1)
    report("fit on 100,000 noisy rows", f"scikit-learn {fit:.1f} s, ares {times['fit']:.1f} s", fit / times["fit"])
    predictions = (forest.predict(test), np.fromfile(bench.scratch / "predictions", "<f8"))
    theirs, mine = (rmse(predicted, truth) for predicted in predictions)
    report("its test RMSE", f"scikit-learn {theirs:.3f}, ares {mine:.3f}", mine / theirs)
    two = ours(bench, (rows, labels, test), repeats=1, threads=2)["fit_wall"]
    report("that fit on two threads, wall", f"{times['fit_wall']:.1f} s, then {two:.1f} s", times["fit_wall"] / two)
