"""The result classes that the functions in ``_calls`` return."""

from __future__ import annotations

import copy
import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import AresError, warn
from ._model import Model
from ._options import Path

if TYPE_CHECKING:
    import pandas as pd

    from ._frames import Lists

Figures = dict[str, Any]


@dataclass
class StoredAnswer:
    """The picklable form of a native answer. It holds the page and the tables, which an answer builds on demand."""

    summaries: dict[bool, str]
    whole_page: str
    tables: dict[str, Lists | None]
    text: str | None

    @classmethod
    def of(cls, answer: _native.Answer) -> StoredAnswer:
        summaries = {as_html: answer.summary(as_html) for as_html in (False, True)}
        return cls(
            summaries, answer.page(None), {name: answer.table(name) for name in answer.table_names()}, answer.text
        )

    def summary(self, as_html: bool) -> str:
        return self.summaries[as_html]

    def page(self, path: Path | None) -> str:
        if path is not None:
            _native.write_page(path, self.whole_page)
        return self.whole_page

    def table(self, name: str) -> Lists | None:
        return self.tables.get(name)

    def workbook(self, path: Path) -> None:
        raise AresError(f"a pickle does not keep the workbook; make the call again to write {path}")


class Result:
    """The result of a call. Printing it, or displaying it in a notebook, shows its summary.

    ``data`` is what the command prints with ``--json``. Each of its keys is also an attribute.
    """

    def __init__(self, answer: _native.Answer) -> None:
        self._answer: _native.Answer | StoredAnswer = answer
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

    def __getstate__(self) -> dict[str, Any]:
        answer = self._answer
        return {**self.__dict__, "_answer": answer if isinstance(answer, StoredAnswer) else StoredAnswer.of(answer)}

    def __copy__(self) -> Result:
        twin = type(self).__new__(type(self))
        twin.__dict__ = dict(self.__dict__)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Result:
        """The copy shares the native answer, which never changes."""
        twin = type(self).__new__(type(self))
        memo |= {id(self): twin, id(self._answer): self._answer}
        twin.__dict__ = copy.deepcopy(self.__dict__, memo)
        return twin

    def report(self, path: Path | None = None) -> str:
        """Returns the whole report as one HTML page, and also writes the page to ``path`` if that is given."""
        return self._answer.page(path)

    def _table(self, name: str) -> pd.DataFrame:
        from . import _frames

        return _frames.frame(self._answer.table(name) or [])


class _OfJobs(Result):
    @cached_property
    def jobs(self) -> pd.DataFrame:
        """The jobs, with the columns that the command adds. If the input was a pandas frame, its index is kept."""
        return self._table("jobs")

    def _align(self, source: object) -> None:
        if hasattr(source, "index") and hasattr(source, "columns"):
            from . import _frames

            _frames.restore_index_and_zones(self.jobs, source)


class _WithWorkbook(Result):
    def workbook(self, path: Path) -> None:
        """Writes an Excel workbook, with a sheet each for the summary, the jobs, the groups and the disagreements."""
        self._answer.workbook(path)


class _OfRuns(Result):
    runs: list[Figures]
    """The metrics of each policy, with the baseline first."""

    @property
    def figures(self) -> pd.DataFrame:
        """``runs`` as a frame, with one row for each policy and columns such as ``delay_min.mean``."""
        import pandas as pd

        return pd.json_normalize(self.runs, max_level=1).set_index("policy").filter(regex=r"^(?!changes\.)")

    @property
    def scorecard(self) -> pd.DataFrame:
        """Each policy's metrics compared with the baseline's, with the interval and the direction of each change."""
        import pandas as pd

        rows = [
            (run["policy"], metric, change["baseline"], change["value"], *change["interval"], change["direction"])
            for run in self.runs
            for metric, change in run.get("changes", {}).items()
        ]
        headers = ["policy", "figure", "baseline", "value", "change_low", "change_high", "direction"]
        return pd.DataFrame(rows, columns=headers).set_index(["policy", "figure"])


class Replay(_OfRuns, _WithWorkbook):
    """The result of ``replay``."""

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """One row for each policy and job, as ``--jobs-out`` writes them. This is empty for sampled windows."""
        return self._table("jobs")


class WhatIf(_OfRuns):
    """The result of ``whatif``. The first of its ``runs`` is the unchanged site."""


class Scenario(_OfRuns):
    """The result of ``run``."""


class Tuning(_OfRuns):
    """The result of ``tune``. Its ``runs`` cover the jobs held back for testing, or the training jobs if none were."""

    verdict: str
    advice: str
    withheld: str | None
    reason: str

    def __init__(self, answer: _native.Answer) -> None:
        super().__init__(answer)
        self.runs = (self.data["unseen"] or self.data["training"])["runs"]
        if (native := answer.model()) is not None:
            self.model = Model._of(native)

    @property
    def conf(self) -> str | None:
        """The text of the proposed slurm.conf. ``learner="weights"`` produces this instead of a ``model``."""
        return self._answer.text

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """The two schedules on which the verdict is based, as ``--jobs-out`` writes them."""
        return self._table("jobs")

    @cached_property
    def labels(self) -> pd.DataFrame:
        """With ``learner="forest"``: the jobs that the forest was trained on, with their labels from replays."""
        return self._table("labels")


class Training(Result):
    """The result of ``train``."""

    rows: int

    def __init__(self, answer: _native.Answer) -> None:
        super().__init__(answer)
        native = answer.model()
        assert native is not None
        self.model = Model._of(native)


class Labelling(_OfJobs):
    """The result of ``label``. Its ``jobs`` frame has the labels, and can be passed to ``train``."""


class Comparison(_OfJobs, _WithWorkbook):
    """The result of ``compare``. Its ``jobs`` have both priorities and both ranks."""

    spearman: float | None


class Forecast(Result):
    """The result of ``forecast``."""

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """One row for each pending job, with the range of its predicted start time."""
        return self._table("jobs")


class Sweep(Result):
    """The result of ``sweep``."""

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row for each combination of settings, with its metrics."""
        return self._table("cells")


class Audit(Result):
    """The result of ``audit``."""

    violations: list[Figures]


class Calibration(Result):
    """The result of ``calibrate``. ``toml`` is the text of the cluster file."""

    toml: str
    facts: list[str]
    guesses: list[str]

    def save(self, path: Path) -> None:
        """Writes the cluster file. It never replaces a file that Ares did not write, or that was edited since."""
        _native.write_cluster(path, self.toml)


class Validation(Result):
    """The result of ``validate``."""

    verdict: str
    wait: Figures
