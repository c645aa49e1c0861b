"""What Ares raises and warns of."""

import os
import sys
import warnings
from collections.abc import Iterable


class AresError(ValueError):
    """An input or a setting that Ares cannot use. The message names the place and the fix."""

    __module__ = "ares"


class AresWarning(UserWarning):
    """Something in the input that may change a result."""

    __module__ = "ares"


def warn(messages: Iterable[str]) -> None:
    """Points each warning at the first line outside this package."""
    frame, level, package = sys._getframe(), 1, os.path.dirname(__file__) + os.sep
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, AresWarning, stacklevel=level)
