"""Scores a queue with another library's model.

The model gets a frame with the same column names and types as the frame that it was fitted on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._errors import AresError
from ._features import (
    Foreign,
    are_numbers,
    categories_in,
    coded_categories,
    feature_names,
    library,
    predict_method,
    stored_names,
)
from ._native import Cluster, Queue, fields_of

Cells = NDArray[Any]
# For each input column of a pipeline step, the index of the original feature that it holds unchanged, or None.
Columns = list[int | None]


@dataclass
class Conversion:
    """How to give one feature's cells their type. A numeric column arrives as numbers, unless ``as_text`` is set."""

    as_text: bool = False
    convert: Callable[[Cells], Any] = np.asarray


def _spelled(category: object) -> str:
    """Spells a category as a queue does: the booleans of a frame arrive there in lower case."""
    return str(category).lower() if category in ("True", "False") else str(category)


def _times(dtype: Any) -> Conversion:  # noqa: ANN401
    def convert(cells: Cells) -> pd.Series:
        texts = pd.Series(cells, dtype=object)
        if dtype.kind == "m":
            return pd.to_timedelta(texts).astype(dtype)
        return pd.to_datetime(texts, format="ISO8601", utc=True).dt.tz_convert(getattr(dtype, "tz", None)).astype(dtype)

    return Conversion(True, convert)


def _known_texts(categories: pd.Index) -> dict[str | None, object]:
    return {spell(category): category for spell in (_spelled, str) for category in categories}


def _to_categorical(categories: pd.Index, is_ordered: bool) -> Conversion:
    dtype = pd.CategoricalDtype(categories, is_ordered)
    if are_numbers(categories):
        # Single-precision categories are written to a file with fewer digits, so compare them in single precision.
        precision = np.float32 if (categories.astype(float) == categories.astype(np.float32)).all() else np.float64
        base = Conversion(convert=lambda cells: cells.astype(precision))
        keys = categories.astype(precision)
    else:
        base = _times(categories.dtype) if categories.dtype.kind in "mM" else _for_encoder(categories.to_numpy(object))
        keys = categories

    def convert(cells: Cells) -> object:
        return pd.Categorical.from_codes(keys.get_indexer(pd.Index(base.convert(cells))), dtype=dtype)

    return Conversion(base.as_text, convert)


def _for_encoder(categories: Cells) -> Conversion:
    """Converts cells to an encoder's categories. Unknown values pass through, since the encoder has a rule for them."""
    known = pd.Index(list(pd.Index(categories).dropna()))
    if are_numbers(known):
        return Conversion(convert=lambda cells: cells.astype(np.float32 if categories.dtype == np.float32 else float))
    if known.dtype.kind in "mM":
        return _times(known.dtype)
    by_text = _known_texts(known) | {None: None if any(category is None for category in categories) else np.nan}
    return Conversion(True, lambda cells: pd.Series([by_text.get(cell, cell) for cell in cells], dtype=object))


def _like(column: pd.Series) -> Conversion:
    """Converts cells to the type of a column of the trace's frame, for a feature whose type the model does not keep."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _to_categorical(dtype.categories, bool(dtype.ordered))
    if dtype.kind in "mM":
        return _times(dtype)
    if dtype.kind in "biu":

        def whole(cells: Cells) -> Cells:
            are_whole = cells.dtype.kind == "f" and (cells % 1 == 0).all()
            return cells.astype(bool if dtype.kind == "b" else np.int64) if are_whole else cells

        return Conversion(convert=whole)
    return Conversion(as_text=pd.api.types.infer_dtype(column) == "string")


def _parts(transformer: Foreign, columns: Columns) -> Iterator[tuple[str, Foreign, Columns]]:
    """Yields the parts of a ``ColumnTransformer``, each with its name and its input columns."""
    for name, part, _ in transformer.transformers_:
        yield name, part, [columns[index] for index in transformer._transformer_to_input_indices[name]]


def _passed_on(step: Foreign, columns: Columns) -> Columns:
    """Returns the output columns of a pipeline step, or an empty list if the step's effect is unknown."""
    if not columns or step in (None, "passthrough") or getattr(step, "func", step) is None:
        return columns
    if hasattr(step, "statistics_"):
        return columns if len(step.get_feature_names_out()) == len(columns) else []
    for _, inner in getattr(step, "steps", ()):
        columns = _passed_on(inner, columns)
    if not hasattr(step, "transformers_"):
        return columns if hasattr(step, "steps") else []
    passed: Columns = []
    for name, part, part_columns in _parts(step, columns):
        width = step.output_indices_[name].stop - step.output_indices_[name].start
        passed += (_passed_on(part, part_columns) or [None] * width)[:width]
    return passed


def _recorded(step: Foreign, columns: Columns, known: dict[int, pd.Index]) -> Iterator[tuple[int | None, Conversion]]:
    """Yields the types that the encoders and boosters inside an estimator have recorded for the original features."""
    if not columns:
        return
    if library(step) & {"lightgbm", "xgboost"}:
        coded = coded_categories(
            step, {index: known[feature] for index, feature in enumerate(columns) if feature in known}
        )
        for index, feature in enumerate(columns):
            yield feature, _to_categorical(coded[index], False) if index in coded else Conversion()
    if len(getattr(step, "categories_", ())) == len(columns):
        yield from zip(columns, map(_for_encoder, step.categories_), strict=True)
    for _, part, part_columns in _parts(step, columns) if hasattr(step, "transformers_") else ():
        yield from _recorded(part, part_columns, known)
    members = [member for _, member in getattr(step, "transformer_list", ())]
    members += getattr(step, "named_estimators_", {}).values()
    members += [getattr(step, name, None) for name in ("best_estimator_", "regressor_", "_preprocessor")]
    for member in members:
        yield from _recorded(member, [] if member is None else columns, known)
    for _, inner in getattr(step, "steps", ()):
        yield from _recorded(inner, columns, known)
        columns = _passed_on(inner, columns)


def _conversions(predictor: Foreign, features: list[str], trace: object) -> list[Conversion]:
    in_trace = dict(trace.items()) if isinstance(trace, pd.DataFrame) else {}
    conversions = [_like(in_trace[name]) if name in in_trace else Conversion() for name in features]
    for index, conversion in _recorded(predictor, list(range(len(features))), categories_in(trace, features)):
        if index is not None:
            conversions[index] = conversion
    for name, field, conversion in zip(features, fields_of(features), conversions, strict=True):
        if field and conversion.as_text:
            raise AresError(
                f"{name!r} is a number in Ares, and this {type(predictor).__name__} takes it as text or as a time; "
                "copy it into a column with another name, and fit on that"
            )
    return conversions


def scoring(
    predictor: Foreign, given: Sequence[str], trace: object
) -> tuple[Callable[[Queue, Cluster], Any], list[str]]:
    """Returns the function that scores a queue, and the features that it reads."""
    predictor = getattr(predictor, "best_estimator_", predictor)
    features, fitted_headers = feature_names(predictor, given), stored_names(predictor)
    headers = fitted_headers or features
    conversions = _conversions(predictor, features, trace)
    as_text = [conversion.as_text for conversion in conversions]
    predict = predict_method(predictor)

    def score(queue: Queue, _: Cluster) -> object:
        cells = queue._features(as_text)
        columns = [conversion.convert(column) for conversion, column in zip(conversions, cells, strict=True)]
        frame = pd.DataFrame(dict(zip(headers, columns, strict=True)), copy=False)
        # An estimator that was fitted on a plain matrix warns if it gets a frame.
        return predict(frame if fitted_headers or not hasattr(predictor, "n_features_in_") else frame.to_numpy())

    return score, features
