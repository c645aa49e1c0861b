"""What the calls return."""

from __future__ import annotations

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import warn
from ._model import Model
from ._options import Path

if TYPE_CHECKING:
    import pandas as pd

Figures = dict[str, Any]


class Result:
    """Prints its summary, and shows it in a notebook.

    ``data`` is what the command prints with ``--json``. Each of its keys is also an attribute.
    """

    def __init__(self, answer: _native.Answer) -> None:
        self._answer = answer
        self.data: Figures = json.loads(answer.json())
        warn(self.data["warnings"])

    def __getattr__(self, key: str) -> Any:  # noqa: ANN401
        data = self.__dict__.get("data", {})
        if key not in data:
            raise AttributeError(f"this {type(self).__name__} has no {key!r}; its data has {', '.join(data)}")
        return data[key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.data]

    def __repr__(self) -> str:
        return self._answer.summary(False)

    def _repr_html_(self) -> str:
        return self._answer.summary(True)

    def __reduce__(self) -> str:
        raise TypeError("a result does not pickle; its .data, its frames and its .model do")

    def report(self, path: Path | None = None) -> str:
        """The whole report as one HTML page, which is also written to ``path`` if there is one."""
        return self._answer.page(path)

    def _table(self) -> pd.DataFrame:
        from . import _frames

        return _frames.frame(self._answer.table() or [])

    def _model(self) -> Model:
        native = self._answer.model()
        assert native is not None
        return Model._of(native)


class _OfRuns(Result):
    runs: list[Figures]
    """The figures of each policy, the baseline first."""

    @property
    def figures(self) -> pd.DataFrame:
        """``runs`` with a row for each policy, and columns such as ``delay_min.mean``."""
        import pandas as pd

        return pd.json_normalize(self.runs, max_level=1).set_index("policy").filter(regex=r"^(?!changes\.)")

    @property
    def scorecard(self) -> pd.DataFrame:
        """Each figure of each policy beside the baseline's, with the interval of the change and its direction."""
        import pandas as pd

        rows = [
            (run["policy"], figure, own["baseline"], own["value"], *own["interval"], own["direction"])
            for run in self.runs
            for figure, own in run.get("changes", {}).items()
        ]
        headers = ["policy", "figure", "baseline", "value", "change_low", "change_high", "direction"]
        return pd.DataFrame(rows, columns=headers).set_index(["policy", "figure"])


class Replay(_OfRuns):
    """The result of ``replay``."""

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """A row for each policy and job, as ``--jobs-out`` writes them."""
        return self._table()


class Tuning(_OfRuns):
    """The result of ``tune``. Its ``runs`` are of the jobs that were held back, if any were."""

    verdict: str
    advice: str
    withheld: str | None
    reason: str

    def __init__(self, answer: _native.Answer) -> None:
        super().__init__(answer)
        self.runs = (self.data["unseen"] or self.data["training"])["runs"]
        self.model = self._model()

    @cached_property
    def labels(self) -> pd.DataFrame:
        """With ``learner="forest"``: the jobs that it was trained on, with their labels from replays."""
        return self._table()


class Training(Result):
    """The result of ``train``."""

    rows: int

    def __init__(self, answer: _native.Answer) -> None:
        super().__init__(answer)
        self.model = self._model()


class Comparison(Result):
    """The result of ``compare``."""

    spearman: float | None

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """The snapshot with both priorities and both ranks."""
        return self._table()


class Audit(Result):
    """The result of ``audit``."""

    violations: list[Figures]


class Validation(Result):
    """The result of ``validate``."""

    verdict: str
    wait: Figures
