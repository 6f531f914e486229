"""Runs the experiments, and stores each as it ends."""

import argparse
import itertools
import json
import os
import secrets
import signal
import sys
import time

from comparison import machine
from comparison.contenders import Contenders
from comparison.experiments import EXPERIMENTS, Lab
from comparison.launch import ROOT, Failure, Site
from comparison.options import UNCUT, parse, whole_run
from comparison.record import Record, trimmed
from comparison.results import Row


def say(text: str) -> None:
    print(f"compare: {text}", file=sys.stderr)


def measure(lab: Lab, name: str) -> list[Row]:
    rows: list[Row] = []
    began = time.monotonic()
    for turn, fresh in enumerate(itertools.islice(EXPERIMENTS[name].turns(lab), lab.turns)):
        say(f"{name}: turn {turn + 1} ended after {time.monotonic() - began:.1f} s")
        rows += [trimmed({"experiment": name, "turn": turn} | row) for row in fresh]
    return rows


def open_record(site: Site, options: argparse.Namespace) -> Record:
    method = f"Turns: {options.turns}, with {options.seconds:g} s for each size and way"
    if options.largest != UNCUT:
        method += f". Sizes: up to {options.largest} bytes"
    record = Record(machine.facts(site) | {"Method": f"{method}. Driver: {options.driver}"})
    if options.merge:
        record.adopt(options.out / "results.json")
    return record


def compare(lab: Lab, options: argparse.Namespace) -> int:
    from comparison import report  # slow to load, above all in a guest

    record = open_record(lab.run.site, options)
    failed = []
    for name in options.only or [n for n in whole_run(options) if n not in record.experiments]:
        try:
            record.experiments[name] = measure(lab, name)
        except Failure as failure:
            say(f"{name} failed: {failure}")
            failed.append(name)
            record.experiments.pop(name, None)
        record.experiments = {
            n: record.experiments[n] for n in EXPERIMENTS if n in record.experiments
        }
        record.save(options.out / "results.json")
    print(report.write(record, options.out, is_one_host=not options.hosts))
    say(f"the tables, plots and JSON are in {options.out}")

    missing = [n for n in whole_run(options) if n not in record.experiments]
    if lacking := missing if options.docs else failed:
        raise Failure(f"there are no results of {', '.join(lacking)}; --merge adds to the others")
    if options.docs:
        report.publish(record, options.out, ROOT)
    return 0


def main() -> int:
    options = parse(sys.argv[1:])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("GW_KEY", secrets.token_hex(16))
    settings = [{name: values[rank] for name, *values in options.each} for rank in range(2)]
    cpus = options.cpus or machine.first_cores(options.build)
    site = Site(options.build, cpus, options.hosts, settings)
    lab = Lab(Contenders(site, options.seconds), options.driver, options.turns, options.largest)
    if not options.rows:
        return compare(lab, options)
    for name in options.only or whole_run(options):
        print("\n".join(map(json.dumps, measure(lab, name))))
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"compare: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
