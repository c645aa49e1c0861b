"""A priority model."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Protocol

from . import _native
from ._errors import warn
from ._options import Path


class OnnxModel(Protocol):
    """What skl2onnx and onnxmltools return."""

    def SerializeToString(self) -> bytes: ...


class Model:
    """A forest, boosted trees, a formula or a plan, as ``train`` and ``tune`` make them. It pickles."""

    __module__ = "ares"

    def __init__(self, file: Path | bytes) -> None:
        """Opens a model file, given its path or its content."""
        self._native = _native.Model.load(file)

    @classmethod
    def _of(cls, native: _native.Model) -> Model:
        model = cls.__new__(cls)
        model._native = native
        return model

    @classmethod
    def from_onnx(
        cls, source: Path | bytes | OnnxModel, features: Sequence[str] = (), *, higher_is_urgent: bool = False
    ) -> Model:
        """Reads a tree ensemble that skl2onnx or onnxmltools wrote, as ``ares import`` does.

        ``features`` names the fields or columns that a single matrix input holds, in order.
        """
        file = source if isinstance(source, str | bytes | os.PathLike) else source.SerializeToString()
        model, warning = _native.Model.from_onnx(file, names(features), higher_is_urgent)
        warn(filter(None, [warning]))
        return cls._of(model)

    def save(self, path: Path) -> None:
        """Writes the file that the ``ares`` command reads."""
        self._native.save(path)

    def export(self, path: Path, *, vectors: Path | None = None) -> None:
        """Writes the model as ONNX. ``vectors`` names a table of inputs with their expected scores."""
        self._native.export(path, vectors)

    @property
    def formula(self) -> str | None:
        """The score as a formula, if it is one."""
        return self._native.formula()

    def __reduce__(self) -> tuple[Callable[[bytes], Model], tuple[bytes]]:
        return Model, (self._native.to_bytes(),)

    def __repr__(self) -> str:
        return self._native.describe()


def names(given: Sequence[str]) -> list[str]:
    """One text is a list with commas, as on the command line."""
    return given.split(",") if isinstance(given, str) else [str(name) for name in given]


def native(model: Model | Path) -> _native.Model:
    if not isinstance(model, Model | str | os.PathLike):
        raise TypeError(
            f"expected an ares.Model or its path, and found a {type(model).__name__}; "
            "a training has its model in .model, and ares.Model.from_onnx reads other trees"
        )
    return (model if isinstance(model, Model) else Model(model))._native
