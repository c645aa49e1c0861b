"""The ``Model`` class, which wraps a native priority model."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from . import _native
from ._errors import warn
from ._options import Path, Table, TableOptions
from ._settings import Call, given, given_whole

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray
    from typing_extensions import Unpack


class OnnxModel(Protocol):
    """An ONNX model object, as skl2onnx and onnxmltools return it."""

    def SerializeToString(self) -> bytes: ...


class Model:
    """A priority model from ``train`` or ``tune``: a forest, boosted trees, a formula or a plan. It can be pickled."""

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
        cls,
        source: Path | bytes | OnnxModel,
        features: Sequence[str] = (),
        *,
        higher_is_urgent: bool = False,
        check: Table | None = None,
    ) -> Model:
        """Reads a tree ensemble that skl2onnx or onnxmltools wrote, as ``ares import`` does.

        If the source has a single matrix as its input, ``features`` names the field or column behind each of the
        matrix's columns, in order. ``check`` is a table of jobs with the source model's scores in a column named
        ``source``. The import fails if the imported model gives different scores.
        """
        file = source if isinstance(source, str | bytes | os.PathLike) else source.SerializeToString()
        table = None if check is None else given(check, "check")
        model, warning = _native.Model.from_onnx(file, names(features), higher_is_urgent, table)
        warn(filter(None, [warning]))
        return cls._of(model)

    @classmethod
    def from_estimator(
        cls,
        fitted: object,
        features: Sequence[str] = (),
        *,
        higher_is_urgent: bool = False,
        fitted_on: pd.DataFrame | None = None,
    ) -> Model:
        """Copies the fitted trees of scikit-learn, LightGBM or XGBoost, and fails if the copy gives different scores.

        ``features`` names the job field or column behind each feature, if the fitted names do not match those.
        ``fitted_on`` is the training frame. It is needed only if the estimator does not record which of its features
        are categories.
        """
        from ._fitted import copy

        return copy(fitted, features, higher_is_urgent, fitted_on)

    def predict(
        self, jobs: Table, *, threads: int | None = None, **options: Unpack[TableOptions]
    ) -> NDArray[np.float64]:
        """Returns one priority for each row, where the lowest goes first. A row that is skipped gets NaN."""
        priorities, warnings = self._native.predict(
            given_whole(jobs, "jobs"), Call("predict", [], options, threads=threads)
        )
        warn(warnings)
        return priorities

    def encode(self, jobs: Table, **options: Unpack[TableOptions]) -> pd.DataFrame:
        """Returns the encoded features that the trees test for each row. They are the input for ``shap_model``."""
        import pandas as pd

        from . import _frames

        headers, rows = self._native.encode(given_whole(jobs, "jobs"), Call("encode", [], options))
        encoded = pd.DataFrame(rows, columns=headers)
        _frames.restore_index_and_zones(encoded, jobs)
        return encoded

    def shap_model(self) -> dict[str, Any]:
        """Returns the trees for SHAP: ``shap.TreeExplainer(model.shap_model())(model.encode(jobs))``."""
        from ._nodes import shap_model

        nodes = self._native.nodes()
        # `encode` never returns a missing value, so it does not matter which side missing values go to.
        return shap_model(nodes, nodes["column"], nodes["left"] >= 0)

    def save(self, path: Path) -> None:
        """Writes a model file that the ``ares`` command can read."""
        self._native.save(path)

    def export(self, path: Path, *, vectors: Path | None = None, seed: int | None = None) -> None:
        """Writes the model as ONNX. ``vectors`` is a path for a table of test inputs with their expected scores."""
        warn(filter(None, [self._native.export(path, vectors, Call("export", [], {}, seed).seed)]))

    @property
    def formula(self) -> str | None:
        """The scoring formula as text, or ``None`` if the model is not a formula."""
        return self._native.formula()

    def __reduce__(self) -> tuple[Callable[[bytes], Model], tuple[bytes]]:
        return Model, (self._native.to_bytes(),)

    def __repr__(self) -> str:
        return self._native.describe()


def names(given: Sequence[str]) -> list[str]:
    """Returns a list of names. A single string is split at its commas, as on the command line."""
    return given.split(",") if isinstance(given, str) else [str(name) for name in given]


def native(model: Model | Path) -> _native.Model:
    if not isinstance(model, Model | str | os.PathLike):
        raise TypeError(
            f"expected an ares.Model or its path, and found a {type(model).__name__}; "
            "a training has its model in .model, and ares.Model.from_estimator reads other trees"
        )
    return (model if isinstance(model, Model) else Model(model))._native
