"""The ``ares`` command."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the command that the process was started with."""
    # Python's handler would only set a flag on Ctrl-C, and the native command would keep running.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main([sys.executable, "-m", "ares"], sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
