"""Run an example as a rank: once for each argument, which holds that run's options.

DIE_AT=RANK:STEP kills that rank of a decentralized job in its first life.
"""

import os
import runpy
import shlex
import signal
import sys
from pathlib import Path

from gradwire.torch import Decentralized


def die_at(rank, step):
    take_step = Decentralized.step

    def take_step_or_die(model):
        take_step(model)
        if (model.communicator.rank, model.steps) == (rank, step) and not model.has_rejoined:
            os.kill(os.getpid(), signal.SIGKILL)

    Decentralized.step = take_step_or_die


if __name__ == "__main__":
    _, example, *runs = sys.argv
    if "DIE_AT" in os.environ:
        die_at(*map(int, os.environ["DIE_AT"].split(":")))
    sys.path.insert(0, str(Path(example).parent))
    for options in runs:
        sys.argv = [example, *shlex.split(options)]
        runpy.run_path(example, run_name="__main__")
