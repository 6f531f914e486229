"""Time gradwire and its peers in turn, and write the results as JSON, tables and plots."""

import argparse
import itertools
import json
import os
import secrets
import shutil
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from comparison import machine, markdown, tables
from comparison.contenders import Contenders
from comparison.experiments import EXPERIMENTS, Lab
from comparison.launch import ROOT, Failure, Site
from comparison.results import Results, Row

PAGE = ROOT / "docs/performance.md"
KEPT = (
    "experiment side way bytes turn time_us p99_us wire_bytes other_memory_bytes descriptors "
    "job_seconds rounds error mtu work_requests doorbells copied_bytes"
).split()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/compare", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--only", metavar="LIST", help="experiments, from: " + ", ".join(EXPERIMENTS))
    add("--turns", type=int, default=7, help="that each side gets (7)")
    add("--seconds", type=float, default=0.15, help="for each size and way in a turn (0.15)")
    add("--largest", type=int, default=1 << 40, metavar="BYTES", help="cut sizes down to this")
    add("--hosts", metavar="A,B", help="two that mpirun reaches, with this folder at the same path")
    add("--driver", help="gradwire's: shm on one host, and verbs between two")
    add("--cpus", nargs=2, metavar="LIST", help="of each rank, as in 4-7 4-7 (the first two cores)")
    add("--each", nargs=3, action="append", default=[], metavar=("NAME", "A", "B"),
        help="a variable with a value for each rank")  # fmt: skip
    add("--build", type=Path, default=ROOT / "build", metavar="FOLDER")
    add("--out", type=Path, metavar="FOLDER", help="for the results (compare in the build folder)")
    add("--docs", action="store_true", help="also put them into docs/performance.md")
    add("--rows", action="store_true", help="only print each turn's figures, as JSON Lines")
    options = parser.parse_args()

    options.hosts = options.hosts.split(",") if options.hosts else []
    options.driver = options.driver or ("verbs" if options.hosts else "shm")
    usual = [
        name
        for name, experiment in EXPERIMENTS.items()
        if (experiment.between_hosts if options.hosts else experiment.here)
        and (name != "verbs" or options.driver == "verbs")
    ]
    if options.docs and (options.only or options.hosts):
        parser.error("--docs needs a whole run on one host")
    options.only = options.only.split(",") if options.only else usual
    for name in options.only:
        if name not in EXPERIMENTS or (options.hosts and not EXPERIMENTS[name].between_hosts):
            parser.error(f"there is no experiment {name!r} here; choose from {', '.join(usual)}")
    if len(options.hosts) not in (0, 2):
        parser.error("--hosts takes two names, with a comma between them")
    if options.turns < 1 or not 1e-6 <= options.seconds <= 1e3:
        parser.error("--turns must be at least 1, and --seconds from 1e-6 to 1000")
    if options.largest < 4096 or options.largest % 4:
        parser.error("--largest must be a multiple of 4, and at least 4096")
    return options


def measure(lab: Lab, name: str) -> Iterator[Row]:
    for turn, rows in enumerate(itertools.islice(EXPERIMENTS[name].turns(lab), lab.turns)):
        print(f"{name}: turn {turn + 1}", file=sys.stderr)
        for row in rows:
            whole = {"experiment": name, "turn": turn} | row
            yield {key: whole[key] for key in KEPT if key in whole}


def write(rows: list[Row], site: Site, options: argparse.Namespace) -> None:
    from comparison import plots  # slow to load, above all in a guest

    results, facts = Results(rows), machine.facts(site)
    facts["Turns"] = f"{options.turns}, with {options.seconds:g} s for each size and way"
    parts = tables.all_tables(results, facts, is_one_host=not site.hosts)
    report = "\n".join(f"## {name}\n\n{text}" for name, text in parts.items())
    folder = options.out or site.build / "compare"
    folder.mkdir(parents=True, exist_ok=True)
    lines = ",\n".join(map(json.dumps, rows))
    (folder / "results.json").write_text(f'{{"run": {json.dumps(facts)}, "rows": [\n{lines}\n]}}\n')
    (folder / "tables.md").write_text(report)
    plots.draw_all(results, folder)
    print(f"{report}\nThe same, and more, is in {folder}")
    if options.docs:
        PAGE.write_text(markdown.fill_in(PAGE.read_text(), parts))
        for plot in folder.glob("*.svg"):
            shutil.copy(plot, PAGE.with_suffix(""))


def main() -> int:
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("GW_KEY", secrets.token_hex(16))
    build = options.build.resolve()
    settings = [{name: values[rank] for name, *values in options.each} for rank in range(2)]
    site = Site(build, options.cpus or machine.first_cores(build), options.hosts, settings)
    lab = Lab(Contenders(site, options.seconds), options.driver, options.turns, options.largest)
    rows: list[Row] = []
    status = 0
    for name in options.only:
        try:
            rows += list(measure(lab, name))
        except Failure as failure:
            print(f"compare: {name} is left out: {failure}", file=sys.stderr)
            status, options.docs = 1, False
    if options.rows:
        print("\n".join(map(json.dumps, rows)))
    else:
        write(rows, site, options)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"compare: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
