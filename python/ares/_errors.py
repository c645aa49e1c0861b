"""The exception and the warning that the package uses."""

import os
import sys
import warnings
from collections.abc import Iterable


class AresError(ValueError):
    """An input or a setting that Ares cannot use. The message says where the problem is and how to fix it."""

    __module__ = "ares"


class AresWarning(UserWarning):
    """A problem in the input that may affect a result."""

    __module__ = "ares"


def warn(messages: Iterable[str]) -> None:
    """Issues the warnings, and attributes them to the nearest caller outside this package."""
    frame, level, package = sys._getframe(), 1, os.path.dirname(__file__) + os.sep
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, AresWarning, stacklevel=level)
