"""Scores a queue with another library's model, on a frame like the one that it was fitted on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._features import (
    Foreign,
    are_numbers,
    categories_in,
    coded_categories,
    encoded_categories,
    feature_names,
    library,
    own_names,
)
from ._native import Cluster, Queue

Cells = NDArray[Any]


@dataclass
class Conversion:
    """How the cells of one feature get their type. A column of numbers comes as numbers, unless it is wanted as text."""

    as_text: bool = False
    convert: Callable[[Cells], object] = np.asarray


def _to_categorical(categories: pd.Index, is_ordered: bool) -> Conversion:
    as_text = not are_numbers(categories)
    keys = categories.map(str) if as_text else categories.astype(float)
    dtype = pd.CategoricalDtype(categories, is_ordered)
    return Conversion(as_text, lambda cells: pd.Categorical.from_codes(keys.get_indexer(pd.Index(cells)), dtype=dtype))


def _for_encoder(categories: Cells) -> Conversion:
    """A value that the encoder has not seen is passed on, since the encoder has its own rule for that."""
    if are_numbers(pd.Index(categories).dropna()):
        return Conversion()
    by_text = {None: None if any(own is None for own in categories) else np.nan}
    by_text |= {str(own): own for own in categories if not pd.isna(own)}  # type: ignore[misc]
    return Conversion(True, lambda cells: pd.Series([by_text.get(cell, cell) for cell in cells], dtype=object))


def _like(column: pd.Series) -> Conversion:
    """For a feature whose type only the trace's frame shows."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _to_categorical(dtype.categories, bool(dtype.ordered))
    if dtype.kind in "biu":

        def whole(cells: Cells) -> Cells:
            are_whole = cells.dtype.kind == "f" and (cells % 1 == 0).all()
            return cells.astype(bool if dtype.kind == "b" else np.int64) if are_whole else cells

        return Conversion(convert=whole)
    return Conversion(as_text=pd.api.types.infer_dtype(column) == "string")


def _conversions(predictor: Foreign, features: list[str], headers: list[str], trace: object) -> list[Conversion]:
    if library(predictor) & {"lightgbm", "xgboost"}:
        coded = coded_categories(predictor, categories_in(trace, features))
        return [_to_categorical(coded[at], False) if at in coded else Conversion() for at in range(len(features))]
    encoded = dict(encoded_categories(predictor, headers))
    in_trace = dict(trace.items()) if isinstance(trace, pd.DataFrame) else {}

    def conversion(feature: str, header: str) -> Conversion:
        if header in encoded:
            return _for_encoder(encoded[header])
        return _like(in_trace[feature]) if feature in in_trace else Conversion()

    return list(map(conversion, features, headers))


def scoring(
    predictor: Foreign, given: Sequence[str], trace: object
) -> tuple[Callable[[Queue, Cluster], Any], list[str]]:
    """The function that scores a queue, and the features that it reads."""
    predictor = getattr(predictor, "best_estimator_", predictor)
    features, own = feature_names(predictor, given), own_names(predictor)
    headers = own or features
    conversions = _conversions(predictor, features, headers, trace)
    as_text = [conversion.as_text for conversion in conversions]
    # XGBoost's bare booster has `predict` only for its own kind of matrix.
    predict = getattr(predictor, "inplace_predict", predictor.predict)

    def score(queue: Queue, _: Cluster) -> object:
        cells = queue._features(as_text)
        columns = [conversion.convert(own) for conversion, own in zip(conversions, cells, strict=True)]
        frame = pd.DataFrame(dict(zip(headers, columns, strict=True)), copy=False)
        # An estimator that was fitted on a bare matrix warns of a frame.
        return predict(frame if own or not hasattr(predictor, "n_features_in_") else frame.to_numpy())

    return score, features
