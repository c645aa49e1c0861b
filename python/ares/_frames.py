"""Converts data frames to and from the typed columns that the native module uses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ._errors import AresError

Lists = Sequence[tuple[str, str, Sequence[object]]]
ROW_NUMBERS = "ares_row"
MISSING = np.iinfo(np.int64).min
ARROW_TYPES = {
    "whole": pa.int64(),
    "real": pa.float64(),
    "flag": pa.bool_(),
    "text": pa.string(),
    "wall_time": pa.timestamp("ms"),
    "instant": pa.timestamp("ms", "UTC"),
    "duration": pa.duration("ms"),
}


@dataclass
class Column:
    """One column. Each value is 64 bits wide: the bits of a float, an index into ``texts``, or an integer."""

    name: str
    kind: str
    values: NDArray[np.int64]
    texts: list[str] = field(default_factory=list)
    zone: str | None = None


def _counts(values: pa.Array) -> NDArray[np.int64]:
    return np.ascontiguousarray(values.cast(pa.int64()).fill_null(MISSING))


def _as_texts(values: Sequence[object]) -> pa.Array:
    return pa.array(
        [None if value is None else str(value).encode(errors="replace") for value in values], pa.large_string()
    )


def _kind(values: pa.Array) -> str:
    dtype = values.type
    if pa.types.is_integer(dtype):
        return "text" if dtype == pa.uint64() and (pc.max(values).as_py() or 0) >> 63 else "whole"
    if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype):
        return "instant" if getattr(dtype, "tz", None) else "wall_time"
    if pa.types.is_floating(dtype) or (pa.types.is_decimal(dtype) and dtype.scale > 0):
        return "real"
    return "flag" if pa.types.is_boolean(dtype) else "duration" if pa.types.is_duration(dtype) else "text"


def _is_castable(kind: pa.DataType) -> bool:
    """Whether Arrow can turn categories of this type into plain values."""
    return not (pa.types.is_string_view(kind) or pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType))


def _column(name: str, values: pa.Array | pa.ChunkedArray) -> Column:
    # Arrow does not check the offsets and indices of an array, so a damaged array would crash the process.
    try:
        values.validate(full=True)
    except pa.ArrowException as error:
        raise AresError(f"the column {name!r} is damaged: {error}") from error
    if pa.types.is_dictionary(values.type) and _is_castable(values.type.value_type):
        values = values.cast(values.type.value_type)
    kind, zone = _kind(values), getattr(values.type, "tz", None)
    if kind == "text":
        is_plain = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
        coded = pa.chunked_array(
            values if is_plain else [_as_texts(values.to_pylist())], values.type if is_plain else None
        )
        coded = coded.cast(pa.large_string()).combine_chunks().dictionary_encode()
        return Column(name, kind, _counts(coded.indices), coded.dictionary.to_pylist())
    # Times are truncated to milliseconds, which a safe cast would refuse to do.
    values = values.cast(ARROW_TYPES[kind], safe=False)
    if kind == "real":
        return Column(name, kind, np.ascontiguousarray(values.fill_null(np.nan)).view(np.int64))
    return Column(name, kind, _counts(values), zone=zone)


def _of_series(series: pd.Series) -> pa.ChunkedArray:
    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(np.asarray(series))
    try:
        values = pa.array(series, from_pandas=True)
        dtype = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        # Arrow stores intervals and periods as extension types, which differ from the text that the user sees.
        is_plain = not isinstance(dtype, pa.BaseExtensionType)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        is_plain = False
    if not is_plain:
        # Such a column, or a column of mixed types, is converted to text and parsed like a column of a text file.
        values = _as_texts([None if is_gap else value for value, is_gap in zip(series, series.isna(), strict=True)])
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _of_values(values: Any) -> pa.Array | pa.ChunkedArray:  # noqa: ANN401
    """Converts one column of a dict to an Arrow array."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        return pa.array(values)
    except (pa.ArrowException, ValueError):
        return _of_series(pd.Series(values, dtype=object))


def columns(frame: object, name: str) -> list[Column]:
    """Returns the columns of a pandas, polars or Arrow frame, or of a dict of arrays."""
    if isinstance(frame, pd.DataFrame):
        levels = [
            (level_name, frame.index.get_level_values(index).to_series())
            for index, level_name in enumerate(frame.index.names)
            if level_name
        ]
        named = [level for level in levels if level[0] not in frame.columns] + list(frame.items())
        return [_column(str(header), _of_series(series)) for header, series in named]
    if not (hasattr(frame, "__arrow_c_stream__") or isinstance(frame, Mapping)):
        raise TypeError(f"{name} must be a path, or a pandas, polars or Arrow frame; it is a {type(frame).__name__}")
    try:
        table = pa.table(
            {key: _of_values(values) for key, values in frame.items()} if isinstance(frame, Mapping) else frame
        )
    except pa.ArrowException as error:
        raise AresError(f"{name} is not a table of named columns: {error}") from error
    return [_column(header, values) for header, values in zip(table.column_names, table.columns, strict=True)]


def row_numbers(count: int) -> Column:
    return Column(ROW_NUMBERS, "whole", np.arange(count))


def restore_index_and_zones(result: pd.DataFrame, source: object) -> bool:
    """Gives a result the index and the time zones of its source, if that is a pandas frame.

    Returns False if the index cannot be restored because rows were left out.
    """
    result.drop(columns=ROW_NUMBERS, errors="ignore", inplace=True)
    if not isinstance(source, pd.DataFrame):
        return True
    for header, dtype in source.dtypes.items():
        if isinstance(dtype, pd.DatetimeTZDtype) and isinstance(result.dtypes.get(str(header)), pd.DatetimeTZDtype):
            result[str(header)] = result[str(header)].dt.tz_convert(dtype.tz)
    if len(result) == len(source):
        result.index = source.index.set_names([None] * source.index.nlevels)
    return len(result) == len(source)


def _table(lists: Lists) -> pa.Table:
    arrays = [pa.array(values, ARROW_TYPES[kind]) for _, kind, values in lists]
    return pa.Table.from_arrays(arrays, names=[name for name, _, _ in lists])


def frame(lists: Lists) -> pd.DataFrame:
    """Builds a pandas frame. Integer columns with missing values stay integers, so that an id never becomes a float."""
    table = _table(lists)
    result: pd.DataFrame = table.to_pandas()
    for index, values in enumerate(table.columns):
        if values.null_count and values.type == pa.int64():
            result.isetitem(index, pd.Int64Dtype().__from_arrow__(values))  # type: ignore[attr-defined]
    return result


def _check_size(cells: int, max_cells: int) -> None:
    if cells > max_cells:
        raise AresError(f"it has more than {max_cells:,} cells; split it")


def decode(content: bytes, max_cells: int) -> list[Column]:
    """Reads a Parquet or Arrow file."""
    import pyarrow.parquet as pq

    if content.startswith(b"PAR1"):
        file = pq.ParquetFile(pa.BufferReader(content))
        _check_size(file.metadata.num_rows * file.metadata.num_columns, max_cells)
        return columns(file.read(), "the file")
    table = pa.ipc.open_file(content).read_all()
    _check_size(table.num_rows * table.num_columns, max_cells)
    table.validate(full=True)
    return columns(table, "the file")


def encode(lists: Lists, as_parquet: bool) -> bytes:
    """Writes a Parquet or Arrow file."""
    import pyarrow.parquet as pq

    table, sink = _table(lists), pa.BufferOutputStream()
    with (pq.ParquetWriter if as_parquet else pa.ipc.new_file)(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())
