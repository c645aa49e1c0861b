"""The common form of imported trees, which `src/fronts/python/fitted.rs` converts to a model."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import numpy as np
import pandas as pd

from .._errors import AresError
from .._features import are_numbers

Node = TypeVar("Node")
Ranges = list[tuple[float, float]]


def refusal(estimator: object, problem: str) -> AresError:
    return AresError(
        f"this {type(estimator).__name__} {problem}, so it cannot be imported; "
        "give the estimator itself to ares.replay as a policy"
    )


def below(value: float) -> float:
    return math.nextafter(value, -math.inf)


def above(value: float) -> float:
    return math.nextafter(value, math.inf)


def _spellings(category: float) -> tuple[float, float]:
    """Returns a range that holds both a category and the shorter form in which single precision is written out."""
    is_single = category % 1 != 0 and float(np.float32(category)) == category
    written = float(str(np.float32(category))) if is_single else category
    return min(category, written), max(category, written)


def outside(ranges: Ranges) -> Ranges:
    """Returns the values that are in none of the ranges. The ranges must be sorted and must not overlap."""
    starts = [-math.inf, *(above(most) for _, most in ranges)]
    ends = [*(below(least) for least, _ in ranges), math.inf]
    return [(least, most) for least, most in zip(starts, ends, strict=True) if least <= most]


@dataclass
class Split:
    """A split that sends left the values up to ``threshold``, or the values in ``ranges`` if those are given."""

    feature: int
    missing_goes_left: bool
    threshold: float = 0.0
    ranges: Ranges | None = None

    @classmethod
    def with_gap(cls, feature: int, missing_goes_left: bool, last: float, gap: tuple[float, float]) -> Split:
        """Returns a split that sends values up to ``last`` left, and treats the values within ``gap`` as missing."""
        least, most = gap
        parts = [(-math.inf, min(last, below(least))), *[gap] * missing_goes_left, (above(most), last)]
        return cls(feature, missing_goes_left, ranges=[(low, high) for low, high in parts if low <= high])


@dataclass
class Tree:
    """One tree as parallel lists. The root is first, children come after their parent, and a leaf's children are -1."""

    left: list[int] = field(default_factory=list)
    right: list[int] = field(default_factory=list)
    feature: list[int] = field(default_factory=list)
    threshold: list[float] = field(default_factory=list)
    missing_goes_left: list[bool] = field(default_factory=list)
    value: list[float] = field(default_factory=list)
    ranges: dict[int, Ranges] = field(default_factory=dict)

    @classmethod
    def walk(cls, root: Node, visit: Callable[[Node], float | tuple[Split, Node, Node]]) -> Tree:
        """Builds a tree. ``visit`` returns the value of a leaf, or a split with its left and right children."""
        tree, nodes = cls(), [root]
        for index, node in enumerate(nodes):
            found = visit(node)
            if isinstance(found, tuple):
                split, left, right, value = found[0], len(nodes), len(nodes) + 1, 0.0
                nodes += found[1:]
            else:
                split, left, right, value = Split(-1, False), -1, -1, found
            tree.left.append(left)
            tree.right.append(right)
            tree.feature.append(split.feature)
            tree.threshold.append(split.threshold)
            tree.missing_goes_left.append(split.missing_goes_left)
            tree.value.append(value)
            if split.ranges is not None:
                tree.ranges[index] = split.ranges
        return tree


@dataclass
class Fitted:
    """An imported ensemble. Its score is the link ``function`` of ``base`` plus one leaf value from each tree."""

    kind: str
    features: list[str]
    trees: list[Tree] = field(default_factory=list)
    base: float = 0.0
    function: Literal["exponential", "logistic", "signed_square"] | None = None
    is_negated: bool = False
    # Whether a value must be strictly below a threshold to go left, and whether it is rounded to single precision.
    is_strict: bool = False
    is_single: bool = False
    # The categories of each categorical feature. The source's splits test a value's index among them.
    categories: dict[int, pd.Index] = field(default_factory=dict)
    # Whether the source accepts missing values, and the relative error that its rounding can cause in a score.
    takes_gaps: bool = True
    tolerance: float = 1e-9

    @property
    def link(self) -> str | None:
        return self.function and json.dumps({"function": self.function, "is_negated": self.is_negated})

    @property
    def levels(self) -> list[list[str] | None]:
        """The text categories of each feature, which are tested by index. Numeric categories are tested by value."""
        texts = {
            index: list(map(str, categories))
            for index, categories in self.categories.items()
            if not are_numbers(categories)
        }
        return [texts.get(index) for index in range(len(self.features))]

    def negate(self) -> None:
        self.is_negated = True
        if self.function is None:
            self.base = -self.base
            for tree in self.trees:
                tree.value = [-value for value in tree.value]

    def split_on_categories(self, feature: int, missing_goes_left: bool, left: Iterable[int]) -> Split:
        """Returns a split that sends the categories with the indices ``left`` left. Unknown ones count as missing."""
        categories = self.categories[feature]
        known, chosen = set(range(len(categories))), set(left)
        apart = known - chosen if missing_goes_left else known & chosen
        if are_numbers(categories):
            ranges = sorted(_spellings(float(categories[index])) for index in apart)
        else:
            # Ranges that touch are joined, which saves splits.
            ranges = [(index - 0.5, below(index + 0.5)) for index in sorted(apart)]
        return Split(feature, missing_goes_left, ranges=outside(ranges) if missing_goes_left else ranges)


def whole_parts(codes: Iterable[int]) -> Ranges:
    """Returns the ranges of the values whose integer part is one of the codes."""
    return [(float(code), below(code + 1.0)) for code in sorted(codes)]
