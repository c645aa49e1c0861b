"""Checks copied trees against their source, on synthetic probe rows with values at which the two could differ."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._errors import AresWarning
from .._features import Foreign, predict_method, stored_names
from .._model import Model
from .._native import fields_of
from ._trees import Fitted, refusal

FEWEST_ROWS, MOST_ROWS = 4_000, 20_000
# No real value is this large, and the libraries refuse values that do not fit in single precision.
LARGEST = 1e30
SHARE_OF_GAPS = 0.1


def _values_near_splits(fitted: Fitted) -> list[NDArray[np.float64]]:
    """Returns, for each feature, the values at which a split changes sides, and the values next to those."""
    edges: list[set[float]] = [{0.0} for _ in fitted.features]
    for tree in fitted.trees:
        for node, feature in enumerate(tree.feature):
            if node in tree.ranges:
                # The ends of a range are often next to a whole number, which is the value that matters.
                edges[feature].update(round(end, 6) for ends in tree.ranges[node] for end in ends)
            elif tree.left[node] >= 0:
                edges[feature].add(tree.threshold[node])

    def near(feature_edges: set[float], field: str | None) -> NDArray[np.float64]:
        exact = np.array([edge for edge in feature_edges if abs(edge) < LARGEST])
        single = exact.astype(np.float32)
        neighbours = [np.nextafter(single, np.float32(side)) for side in (-np.inf, np.inf)]
        values = np.unique(np.concatenate([exact, single, *neighbours] if fitted.is_single else [exact, *neighbours]))
        # No field of a job is negative.
        return values[values >= 0] if field else values

    return list(map(near, edges, fields_of(fitted.features)))


def _rows(fitted: Fitted) -> pd.DataFrame:
    random, values = np.random.default_rng(0), _values_near_splits(fitted)
    for index, categories in fitted.categories.items():
        values[index] = np.arange(len(categories), dtype=np.float64)
    most_categories = max(map(len, fitted.categories.values()), default=0)
    count = max(FEWEST_ROWS, min(max(map(len, values)), MOST_ROWS), most_categories)
    with_gaps = count // 2 if fitted.takes_gaps else 0
    columns: dict[str, object] = {}
    for index, name in enumerate(fitted.features):
        # The first rows have no missing values, so that every value is tried.
        cells = random.permutation(np.resize(random.permutation(values[index]), count))
        more = np.where(random.random(with_gaps) < SHARE_OF_GAPS, np.nan, random.choice(values[index], with_gaps))
        cells = np.concatenate([cells, more])
        columns[name] = cells
        if index in fitted.categories:
            columns[name] = pd.Categorical.from_codes(
                np.nan_to_num(cells, nan=-1).astype(int), fitted.categories[index]
            )
    return pd.DataFrame(columns)


def _check_names(estimator: Foreign, fitted: Fitted) -> None:
    """Refuses features and categories that would be ambiguous in a table."""
    fields = [field for field in fields_of(fitted.features) if field]
    for field in fields:
        if fields.count(field) > 1:
            raise refusal(estimator, f"has two features that both stand for the field `{field}`")
    for name, levels in zip(fitted.features, fitted.levels, strict=True):
        for level in levels or ():
            if not level or level != level.strip():
                raise refusal(estimator, f"has the category {level!r} of {name!r}, which is empty or has outer spaces")


def check(model: Model, estimator: Foreign, fitted: Fitted) -> None:
    _check_names(estimator, fitted)
    rows, headers = _rows(fitted), stored_names(estimator)
    predict = predict_method(estimator)
    expected = np.ravel(predict(rows.set_axis(headers, axis="columns") if headers else rows.to_numpy(np.float64)))
    with warnings.catch_warnings():
        # Probe rows are not real jobs, so warnings about their values would only confuse.
        warnings.simplefilter("ignore", AresWarning)
        # Name the column of X explicitly. Fractions under `priority_x` would be taken for a scheduler's priorities.
        fields = dict(zip(fields_of(fitted.features), fitted.features, strict=True))
        column = {"x": fields["x"]} if "x" in fields else {}
        found = model.predict(rows, column=column) * (-1 if fitted.is_negated else 1)
    agree = np.isclose(found, expected, rtol=fitted.tolerance, atol=fitted.tolerance * np.abs(expected).mean())
    if not agree.all():
        row = int(np.argmin(agree))
        raise refusal(
            estimator,
            f"does something that its trees do not show: {np.sum(~agree)} of {len(rows)} probe rows get other scores "
            f"from a copy, such as {found[row]:.8g} in place of {expected[row]:.8g}",
        )
