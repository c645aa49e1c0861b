"""Converts a call's keyword arguments to the settings that the native module reads."""

from __future__ import annotations

import json
import operator
import os
import reprlib
from collections.abc import Mapping, Sequence, Sized
from datetime import date, timedelta
from typing import TYPE_CHECKING

from ._errors import AresError
from ._native import DEFAULT_SEED

if TYPE_CHECKING:
    from ._frames import Column

    Given = str | tuple[str, list[Column]]

SIDE_TABLES = ("quotas", "shares", "qos", "assoc", "events")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def given(table: object, name: str) -> Given:
    """Returns a table for the native module: its path, or a frame's columns with the name that messages use for it."""
    if isinstance(table, str | os.PathLike):
        return os.fsdecode(table)
    from . import _frames

    return f"<{name}>", _frames.columns(table, name)


def given_whole(table: object, name: str) -> Given:
    """Like ``given``, but adds row numbers to a frame, so that a row of missing values is not skipped as blank."""
    found = given(table, name)
    if isinstance(found, tuple) and found[1]:
        from . import _frames

        found[1].append(_frames.row_numbers(len(found[1][0].values)))
    return found


def plain(value: object) -> object:
    """Converts a value that JSON cannot represent to the form that the command line uses."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        return sorted(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(
        f"a setting is a text, a number, a time, or a list or dict of those; found a {type(value).__name__}"
    )


def word(value: object) -> str:
    """Returns a value as it would be written on the command line."""
    return str(json.loads(json.dumps(value, default=plain)))


def _shown(value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return repr(os.fsdecode(value))
    return f"<{type(value).__name__}>" if hasattr(value, "shape") else reprlib.repr(value)


def _whole(name: str, value: int, most: int) -> int:
    if not 0 <= operator.index(value) <= most:
        raise AresError(f"`{name}` must be from 0 to {most}, and is {value}")
    return operator.index(value)


def with_capacity(trace: object, options: Mapping[str, object]) -> Mapping[str, object]:
    """Adds the cluster size that ``read`` stored in a frame to the options, unless they describe the cluster."""
    attrs = getattr(trace, "attrs", {})
    # If the size is only the recorded peak and the frame still has all its jobs, the replay can infer the cluster from
    # the frame, as it would from the file. A subset of the jobs would show a smaller cluster.
    shows_cluster = attrs.get("capacity_is_peak") and isinstance(trace, Sized) and len(trace) == attrs["read"]["jobs"]
    if shows_cluster or any(options.get(key) is not None for key in ("capacity", "quotas", "pools", "cluster")):
        return options
    return {**options, "capacity": attrs.get("capacity")}


class Call:
    """The arguments that every native function takes. A keyword whose value is ``None`` counts as not set."""

    def __init__(
        self,
        name: str,
        arguments: Sequence[object],
        options: Mapping[str, object],
        seed: int | None = None,
        threads: int | None = None,
    ) -> None:
        settings = {key: value for key, value in options.items() if value is not None}
        words = [_shown(value) for value in arguments] + [f"{key}={_shown(value)}" for key, value in settings.items()]
        self.text = f"ares.{name}({', '.join(words)})"
        self.seed = DEFAULT_SEED if seed is None else _whole("seed", seed, 2**64 - 1)
        self.threads = _whole("threads", threads or 0, 1024)
        in_memory = [key for key in SIDE_TABLES if not is_path(settings.get(key, ""))]
        self.frames = [given(settings[key], key) for key in in_memory]
        settings |= {key: f"<{key}>" for key in in_memory}
        self.settings = json.dumps({key.rstrip("_"): value for key, value in settings.items()}, default=plain)
