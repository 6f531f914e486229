"""The `gradwire` command, which is a program inside the package."""

import importlib.resources
import os
import signal
import sys


def main() -> None:
    command = str(importlib.resources.files("gradwire") / "lib" / "gradwire")
    # Python ignores these, and the command and its ranks would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
