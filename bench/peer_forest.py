"""Runs one other library for `fastest_peers.py`: reads labelled jobs, fits a forest and predicts, in one process.

Usage: peer_forest.py PEER TRAIN_CSV TEST_CSV
"""

import json
import sys
import time
from typing import Any

import pandas as pd

from labels import encoded, rmse
from measure import cpu_seconds


def forest_of(peer: str, rows: int) -> Any:  # noqa: ANN401
    """Returns the library's forest, set up as much like `ares train` as possible. Only that library is imported."""
    if peer == "scikit-learn-intelex":
        from sklearnex.ensemble import RandomForestRegressor

        return RandomForestRegressor(n_estimators=225, max_features=0.75, n_jobs=1, random_state=0)
    from lightgbm import LGBMRegressor

    # LightGBM grows a set number of leaves, here one for each 50 rows, so its trees are far smaller than those of Ares.
    settings: dict[str, Any] = {"num_leaves": rows // 50, "min_child_samples": 1, "min_child_weight": 0}
    settings |= {"subsample": 0.632, "subsample_freq": 1, "feature_fraction_bynode": 0.75}
    return LGBMRegressor(boosting_type="rf", n_estimators=225, n_jobs=1, random_state=0, verbose=-1, **settings)


def main() -> None:
    peer, training, test = sys.argv[1:]
    rows, labels = encoded(pd.read_csv(training))
    forest = forest_of(peer, len(rows)).fit(rows, labels)
    fit = time.process_time()
    rows, labels = encoded(pd.read_csv(test))
    error = rmse(forest.predict(rows), labels)
    print(json.dumps({"fit": fit, "batch": cpu_seconds(lambda: forest.predict(rows), 1), "rmse": error}))


if __name__ == "__main__":
    main()
