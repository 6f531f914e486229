"""The command line of scripts/compare."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from comparison.experiments import EXPERIMENTS
from comparison.launch import ROOT

PURPOSE = "Time gradwire and its peers in turn, and write the results as JSON, tables and plots."
UNCUT = 1 << 40


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("scripts/compare", description=PURPOSE, allow_abbrev=False)
    add = parser.add_argument
    add("--only", metavar="LIST", help="experiments, from: " + ", ".join(EXPERIMENTS))
    add("--merge", action="store_true",
        help="keep the stored results; without --only, run just what they lack")  # fmt: skip
    add("--turns", type=int, default=5, help="that each side gets (5)")
    add("--seconds", type=float, default=0.1, help="for each size and way in a turn (0.1)")
    add("--largest", type=int, default=UNCUT, metavar="BYTES", help="cut sizes down to this")
    add("--hosts", metavar="A,B", help="two that mpirun reaches, with this folder at the same path")
    add("--driver", help="gradwire's: shm on one host, and verbs between two")
    add("--cpus", nargs=2, metavar="LIST", help="of each rank, as in 4-7 4-7 (the first two cores)")
    add("--each", nargs=3, action="append", default=[], metavar=("NAME", "A", "B"),
        help="a variable with a value for each rank")  # fmt: skip
    add("--build", type=Path, default=ROOT / "build", metavar="FOLDER", help="(build)")
    add("--out", type=Path, metavar="FOLDER", help="for the results (compare in the build folder)")
    add("--docs", action="store_true", help="once no experiment is missing, put them into the docs")
    add("--rows", action="store_true", help="only print each turn's figures, as JSON Lines")
    return parser


def whole_run(options: argparse.Namespace) -> list[str]:
    return [
        name
        for name, experiment in EXPERIMENTS.items()
        if (experiment.between_hosts if options.hosts else experiment.here)
        and (name != "verbs" or options.driver == "verbs")
    ]


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_args(arguments)
    options.hosts = options.hosts.split(",") if options.hosts else []
    options.only = options.only.split(",") if options.only else []
    options.driver = options.driver or ("verbs" if options.hosts else "shm")
    options.build = options.build.resolve()
    options.out = options.out or options.build / "compare"

    if len(options.hosts) not in (0, 2):
        parser.error("--hosts takes two names, with a comma between them")
    for name in options.only:
        if name not in EXPERIMENTS or (options.hosts and not EXPERIMENTS[name].between_hosts):
            choice = ", ".join(whole_run(options))
            parser.error(f"there is no experiment {name!r} here; choose from {choice}")
    is_usual = not options.hosts and options.driver == "shm"
    if options.docs and (not is_usual or options.largest != UNCUT):
        parser.error("--docs needs the usual run: no --hosts, --driver or --largest")
    if options.docs and options.only and not options.merge:
        parser.error("--docs needs every experiment; add --merge to keep the stored ones")
    if options.turns < 1 or not 1e-6 <= options.seconds <= 1e3:
        parser.error("--turns must be at least 1, and --seconds from 1e-6 to 1000")
    if options.largest < 4096 or options.largest % 4:
        parser.error("--largest must be a multiple of 4, and at least 4096")
    return options
