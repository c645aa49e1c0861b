"""A peer's side of `fastest_peers.py`: one process that reads labelled jobs, fits a forest, and then predicts.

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
    """As near to the defaults of `ares train` as the peer can come. Each is imported only by its own process."""
    if peer == "scikit-learn-intelex":
        from sklearnex.ensemble import RandomForestRegressor

        return RandomForestRegressor(n_estimators=225, max_features=0.75, n_jobs=1, random_state=0)
    from lightgbm import LGBMRegressor

    # It grows leaf by leaf up to a set number, so these trees are far smaller than ours: a leaf for each 50 rows.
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
