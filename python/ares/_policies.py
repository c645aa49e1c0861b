"""Converts every kind of policy (text, model, callable or predictor) to the form that the native module takes."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

from . import _native
from ._errors import AresError
from ._model import Model, names
from ._native import Cluster, Queue
from ._options import Path
from ._settings import word

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    Score = Callable[[Queue, Cluster], ArrayLike]


class Predictor(Protocol):
    """A model of another library, such as scikit-learn, LightGBM or XGBoost."""

    @property
    def predict(self) -> Callable[..., Any]: ...


Order = Path | Model | Predictor | Callable[[Queue], Any] | Callable[[Queue, Cluster], Any]


@dataclass(frozen=True)
class Policy:
    """An order with a name, an admission rule and parameters.

    For example: ``Policy(score, admission="easy", parameters={"guard": "3h"})``. The order is one of:

    - a policy as it is written on the command line, such as ``"sjf+easy"`` or the path of a model;
    - an ``ares.Model``;
    - a callable ``score(queue)`` or ``score(queue, cluster)`` that returns one number for each waiting job;
    - an object with ``predict``. If the object does not store the names of its features, pass them as ``features``.

    The lowest score goes first, unless ``higher_is_urgent`` is set. ``columns`` names any extra columns of the trace
    that a callable reads.
    """

    order: Order
    _: KW_ONLY
    name: str | None = None
    admission: str | None = None
    parameters: Mapping[str, object] = field(default_factory=dict)
    features: Sequence[str] = ()
    columns: Sequence[str] = ()
    higher_is_urgent: bool = False


@dataclass
class Entry:
    """One policy, in the form that the native module takes."""

    text: str
    title: str
    admission: str | None
    parameters: list[tuple[str, str]]
    model: _native.Model | None = None
    score: Score | None = None
    features: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)


def _checked(score: Score, title: str, sign: float) -> Score:
    import numpy as np

    def checked(queue: Queue, cluster: Cluster) -> NDArray[np.float64]:
        returned = score(queue, cluster)
        try:
            scores = np.asarray(returned)
        except ValueError:
            scores = np.asarray(None)
        if scores.dtype.kind not in "biuf" or scores.ndim == 0:
            raise TypeError(
                f"the policy {title!r} must return one number for each waiting job, and returned {returned!r:.80}"
            )
        if scores.shape not in ((len(queue),), (len(queue), 1)):
            raise AresError(
                f"the policy {title!r} must return one score for each of the {len(queue)} waiting jobs, "
                f"and returned the shape {scores.shape}"
            )
        signed = scores.ravel().astype(np.float64) * sign
        if isinstance(returned, np.ma.MaskedArray):
            signed[np.ma.getmaskarray(returned).ravel()] = np.nan
        return signed

    return checked


def _with_cluster(score: Callable[..., Any]) -> Score:
    """Wraps ``score`` so that it gets the cluster only if its second parameter is required or is named ``cluster``."""
    try:
        second = list(inspect.signature(score).parameters.values())[1:2]
    except ValueError:  # Some callables written in C, such as itemgetter, have no signature.
        second = []
    for parameter in second:
        is_positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        if is_positional and (parameter.default is parameter.empty or parameter.name == "cluster"):
            return score
    return lambda queue, _: score(queue)


def _entry(policy: Policy, taken: set[str], trace: object) -> Entry:
    order, admission = policy.order, policy.admission
    parameters = [(key, word(value)) for key, value in policy.parameters.items()]
    rules = (f"+{admission}" if admission else "") + (":" if parameters else "") + ",".join(map("=".join, parameters))
    is_python = not isinstance(order, str | os.PathLike | Model)
    if not is_python and (policy.features or policy.columns or policy.higher_is_urgent):
        raise AresError("`features`, `columns` and `higher_is_urgent` are only for callables and objects with predict")
    if isinstance(order, str | os.PathLike):
        text = os.fsdecode(order)
        return Entry(text, policy.name or text + rules, admission, parameters)

    base_name = "model" if isinstance(order, Model) else getattr(order, "__name__", type(order).__name__).strip("<>")
    title = first = policy.name or base_name + rules
    for count in range(2, len(taken) + 3):
        title = f"{first} {count}" if title in taken else title
    key = f"<policy {len(taken) + 1}>"
    if isinstance(order, Model):
        return Entry(key, title, admission, parameters, model=order._native)
    if hasattr(order, "predict"):
        from ._predictors import scoring

        score, features = scoring(order, policy.features, trace)
    elif callable(order):
        score, features = _with_cluster(order), []
    else:
        raise TypeError(
            "a policy is a text, an ares.Model, a callable or an object with predict; "
            f"found a {type(order).__name__}" + (", whose model is in .model" if hasattr(order, "model") else "")
        )
    score = _checked(score, title, -1.0 if policy.higher_is_urgent else 1.0)
    return Entry(key, title, admission, parameters, score=score, features=features, columns=names(policy.columns))


Policies = Order | Policy | Sequence[Order | Policy] | Mapping[str, Order | Policy]


def entries(policies: Policies, trace: object = None) -> list[Entry]:
    """Converts one policy, a list of policies, or a dict of policies by name to native entries.

    If the trace is a frame, it supplies the types of the columns that a predictor reads.
    """

    def as_policy(item: Order | Policy) -> Policy:
        return item if isinstance(item, Policy) else Policy(item)

    if isinstance(policies, Mapping):
        listed = [replace(as_policy(item), name=name) for name, item in policies.items()]
    else:
        items = policies if isinstance(policies, list | tuple) else [policies]
        listed = [as_policy(item) for item in items]  # type: ignore[arg-type]
    made: list[Entry] = []
    for policy in listed:
        made.append(_entry(policy, {entry.title for entry in made}, trace))
    return made
