"""Run a script of FederatedScope's with gradwire in the place of gRPC."""

import argparse
import runpy
import sys
from pathlib import Path

from gradwire.adapters.federatedscope import install


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m gradwire.adapters.federatedscope", description=__doc__
    )
    parser.add_argument("script", type=Path, help="such as federatedscope/main.py")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own")
    script = parser.parse_args(sys.argv[1:2]).script
    if not script.is_file():
        parser.error(f"there is no file {script}; name the script that you would give to python")
    del sys.argv[0]
    sys.path.insert(0, str(script.resolve().parent))
    install()
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main()
