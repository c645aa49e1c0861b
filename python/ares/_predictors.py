"""Scores a queue with another library's model, on a frame like the one that it was fitted on."""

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
    own_names,
    predict_method,
)
from ._native import Cluster, Queue, fields_of

Cells = NDArray[Any]
# For each column that a step of a pipeline takes: the feature that it still is, if any.
Columns = list[int | None]


@dataclass
class Conversion:
    """How the cells of one feature get their type. A column of numbers comes as numbers, unless it is wanted as text."""

    as_text: bool = False
    convert: Callable[[Cells], Any] = np.asarray


def _spelled(category: object) -> str:
    """A frame's flags reach a queue in lower case."""
    return str(category).lower() if category in ("True", "False") else str(category)


def _times(dtype: Any) -> Conversion:  # noqa: ANN401
    def convert(cells: Cells) -> pd.Series:
        texts = pd.Series(cells, dtype=object)
        if dtype.kind == "m":
            return pd.to_timedelta(texts).astype(dtype)
        return pd.to_datetime(texts, format="ISO8601", utc=True).dt.tz_convert(getattr(dtype, "tz", None)).astype(dtype)

    return Conversion(True, convert)


def _known_texts(categories: pd.Index) -> dict[str | None, object]:
    return {spell(own): own for spell in (_spelled, str) for own in categories}


def _to_categorical(categories: pd.Index, is_ordered: bool) -> Conversion:
    dtype = pd.CategoricalDtype(categories, is_ordered)
    if are_numbers(categories):
        # Categories in single precision are written to a file with fewer digits than they have.
        precision = np.float32 if (categories.astype(float) == categories.astype(np.float32)).all() else np.float64
        own = Conversion(convert=lambda cells: cells.astype(precision))
        keys = categories.astype(precision)
    else:
        own = _times(categories.dtype) if categories.dtype.kind in "mM" else _for_encoder(categories.to_numpy(object))
        keys = categories

    def convert(cells: Cells) -> object:
        return pd.Categorical.from_codes(keys.get_indexer(pd.Index(own.convert(cells))), dtype=dtype)

    return Conversion(own.as_text, convert)


def _for_encoder(categories: Cells) -> Conversion:
    """A value that the encoder has not seen is passed on, since the encoder has its own rule for that."""
    known = pd.Index(list(pd.Index(categories).dropna()))
    if are_numbers(known):
        return Conversion(convert=lambda cells: cells.astype(np.float32 if categories.dtype == np.float32 else float))
    if known.dtype.kind in "mM":
        return _times(known.dtype)
    by_text = _known_texts(known) | {None: None if any(own is None for own in categories) else np.nan}
    return Conversion(True, lambda cells: pd.Series([by_text.get(cell, cell) for cell in cells], dtype=object))


def _like(column: pd.Series) -> Conversion:
    """For a feature whose type only the trace's frame shows."""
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
    """The parts of a ``ColumnTransformer``, each with its name and the columns that it takes."""
    for name, part, _ in transformer.transformers_:
        yield name, part, [columns[at] for at in transformer._transformer_to_input_indices[name]]


def _passed_on(step: Foreign, columns: Columns) -> Columns:
    """The columns that come out of a step. There are none if it is not known what the step does."""
    if not columns or step in (None, "passthrough") or getattr(step, "func", step) is None:
        return columns
    if hasattr(step, "statistics_"):
        return columns if len(step.get_feature_names_out()) == len(columns) else []
    for _, inner in getattr(step, "steps", ()):
        columns = _passed_on(inner, columns)
    if not hasattr(step, "transformers_"):
        return columns if hasattr(step, "steps") else []
    passed: Columns = []
    for name, part, own in _parts(step, columns):
        width = step.output_indices_[name].stop - step.output_indices_[name].start
        passed += (_passed_on(part, own) or [None] * width)[:width]
    return passed


def _recorded(step: Foreign, columns: Columns, known: dict[int, pd.Index]) -> Iterator[tuple[int | None, Conversion]]:
    """The types that the encoders and boosters within an estimator have recorded for features that reach them."""
    if not columns:
        return
    if library(step) & {"lightgbm", "xgboost"}:
        coded = coded_categories(step, {at: known[own] for at, own in enumerate(columns) if own in known})
        for at, own in enumerate(columns):
            yield own, _to_categorical(coded[at], False) if at in coded else Conversion()
    if len(getattr(step, "categories_", ())) == len(columns):
        yield from zip(columns, map(_for_encoder, step.categories_), strict=True)
    for _, part, own_columns in _parts(step, columns) if hasattr(step, "transformers_") else ():
        yield from _recorded(part, own_columns, known)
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
    for at, conversion in _recorded(predictor, list(range(len(features))), categories_in(trace, features)):
        if at is not None:
            conversions[at] = conversion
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
    """The function that scores a queue, and the features that it reads."""
    predictor = getattr(predictor, "best_estimator_", predictor)
    features, own = feature_names(predictor, given), own_names(predictor)
    headers = own or features
    conversions = _conversions(predictor, features, trace)
    as_text = [conversion.as_text for conversion in conversions]
    predict = predict_method(predictor)

    def score(queue: Queue, _: Cluster) -> object:
        cells = queue._features(as_text)
        columns = [conversion.convert(own) for conversion, own in zip(conversions, cells, strict=True)]
        frame = pd.DataFrame(dict(zip(headers, columns, strict=True)), copy=False)
        # An estimator that was fitted on a bare matrix warns of a frame.
        return predict(frame if own or not hasattr(predictor, "n_features_in_") else frame.to_numpy())

    return score, features
