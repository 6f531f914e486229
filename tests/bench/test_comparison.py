"""Tables, verdicts, the projection and the stored results follow from given rows."""

import json
import re
from pathlib import Path

import pytest

from comparison import headlines, markdown, options, projection, report, steadiness, tables
from comparison.__main__ import open_record
from comparison.contenders import MIB, Contenders
from comparison.experiments import EXPERIMENTS, RESNET_50
from comparison.launch import Failure, Site
from comparison.record import Record
from comparison.results import Results
from comparison.targets import verdicts

ROOT = Path(__file__).parents[2]


def turns(experiment, side, way, size, *times, **more):
    row = {"experiment": experiment, "side": side, "way": way, "bytes": size} | more
    return [row | {"turn": turn, "time_us": time} for turn, time in enumerate(times)]


def judged(rows):
    return {t.work: (round(v, 3), t.is_met_by(v)) for t, v in verdicts(Results(rows))}


AVERAGES = [
    *turns("average", "gradwire", "pool memory", MIB, 100, 3000, 90, p99_us=120),
    *turns("average", "gradwire", "malloc memory, any graph", MIB, 160, 160, 160),
    *turns("average", "Open MPI", "only in the heat", MIB, 1),
    *turns("average", "Open MPI", "once lucky", MIB, 2, 300, 310),
    *turns("average", "Open MPI", "steady", MIB, 210, 200, 190),
    *turns("average", "memcpy", "on both cores", MIB, 50, 50, 50),
    *turns("average", "gradwire", "pool memory", 64, 1, 1, 1),
    *turns("average", "gradwire", "malloc memory, any graph", 64, 0.9, 0.9, 0.9),
    *turns("average", "Open MPI", "whole", 64, 0.9, 0.9, 0.9),
]


@pytest.mark.parametrize(
    ("probes", "runs", "steady"),
    [
        ([2, 3, 2], [0, 1], True),
        ([2, 5, 5, 5, 5], [1, 2], True),
        ([2, 2, 5, 5, 2, 2], [2, 3], False),
    ],
)
def test_a_turn_is_repeated_if_the_cores_moved(probes, runs, steady):
    counter = iter(range(9))
    rows = steadiness.together([lambda: [{"run": next(counter)}]] * 2, iter(probes).__next__, 2)
    assert [(row["run"], row["steady"]) for row in rows] == [(run, steady) for run in runs]


def test_speeds_are_against_the_peers_best_median():
    assert tables.times("average", Results(AVERAGES)).splitlines()[2:6] == [
        "| 1 MiB | gradwire: pool memory | 100 µs | 120 µs | 90.0 to 3,000 µs | 2.00 |",
        "|  | gradwire: malloc memory, any graph | 160 µs |  | 160 to 160 µs | 1.25 |",
        "|  | Open MPI: steady | 200 µs |  | 190 to 210 µs | 1.00 |",
        "|  | memcpy: on both cores | 50.0 µs |  | 50.0 to 50.0 µs | 4.00 |",
    ]


def test_only_what_was_measured_gets_a_verdict():
    assert judged(AVERAGES) == {
        "Average 1 MiB, shm, pool memory": (2, True),
        "Average 1 MiB, shm, malloc memory, any graph": (1.25, False),
        "Average at its worst size, shm, pool memory": (0.9, False),
        "Average at its worst size, shm, malloc memory, any graph": (1.0, True),
    }
    assert tables.targets(Results(AVERAGES)).count("**missed**") == 2
    cut_short = turns("loopback", "gradwire", "tcp", MIB, 1)
    assert not judged(cut_short + turns("loopback", "Open MPI", "whole", MIB, 2))


def test_upper_limits_and_the_share_of_the_link():
    rows = turns("list", "gradwire", "one vector", RESNET_50, 100)
    rows += turns("list", "gradwire", "161 tensors", RESNET_50, 125)
    rows += turns("codec-rounds", "gradwire", "none", 25_000_000, 250_000)
    for ranks, descriptors in ((16, 20), (256, 22)):
        rows += turns("many-ranks", "gradwire", f"ring of {ranks}", MIB, 1, descriptors=descriptors)
    assert judged(rows) == {
        "ResNet-50 as a list": (1.25, False),
        "Average 25 MB at 1 Gbit/s, `none`": (0.8, False),
        "Ring of 256, descriptors of a rank": (1.1, True),
    }


def test_the_projection_finds_the_costs_that_made_the_times():
    rows = []
    for mtu in (1500, 9000):
        packets = MIB / (mtu - projection.IP_UDP_AND_OWN_HEADER_BYTES)
        time = (200 * packets + 0.1 * MIB) / 1e3
        rows += turns("dpdk-goodput", "gradwire", f"MTU {mtu}", MIB, time, mtu=mtu)
    rows += turns("codec-costs", "gradwire", "none", 10**8, 10_000, wire_bytes=10**8)
    rows += turns("codec-costs", "gradwire", "int8", 10**8, 20_000, wire_bytes=25 * 10**6)
    packets, codecs = (text.splitlines() for text in projection.tables(Results(rows)).values())
    assert packets[0] == "A packet costs 200 ns, plus 0.100 ns a byte."
    assert re.fullmatch(r"\| 1500 \| 35.\d \| 3 \| 12 \|", packets[4])
    assert codecs[2:] == [
        "| `none` | 0.100 | 100% | 2 | 5 |  |",
        "| `int8` | 0.200 | 25.0% | 10 | 40 | 40.0 Gbit/s |",
    ]


def test_a_page_is_filled_in_again_and_again():
    page = "a\n<!-- one -->\n<!-- end -->\nb\n<!-- two -->\nold\n<!-- end -->\n"
    filled = markdown.fill_in(page, {"one": "1\n", "two": "2\n"})
    assert filled == "a\n<!-- one -->\n1\n<!-- end -->\nb\n<!-- two -->\n2\n<!-- end -->\n"
    assert markdown.fill_in(filled, {"one": "", "two": "old\n"}) == page


def test_stored_results_are_merged_only_with_their_like(tmp_path):
    path = tmp_path / "results.json"
    same = Record({"CPU": "one"})
    same.adopt(path)
    Record({"CPU": "one"}, {"average": AVERAGES}).save(path)
    same.adopt(path)
    assert same.results.rows == AVERAGES
    with pytest.raises(Failure, match="its CPU is 'one'"):
        Record({"CPU": "another"}).adopt(path)
    path.write_text("[")
    with pytest.raises(Failure, match="without --merge"):
        same.adopt(path)


def test_a_quick_look_is_not_merged_into_a_whole_run(monkeypatch, tmp_path):
    monkeypatch.setattr("comparison.machine.facts", lambda site: {})

    def record(*arguments):
        return open_record(None, options.parse(["--out", str(tmp_path), *arguments]))

    record("--largest", "4096").save(tmp_path / "results.json")
    record("--largest", "4096", "--merge")
    with pytest.raises(Failure, match="its Method is"):
        record("--merge", "--docs")


@pytest.mark.parametrize(
    ("codec", "right", "wrong"),
    [("bf16", 0.00166, 0.0033), ("int8", 0.00696, 0.0139), ("topk:0.01", 0.957, 0.995)],
)
def test_a_codec_that_loses_too_much_fails(monkeypatch, codec, right, wrong):
    def measure(error):
        row = {"codec": codec, "relative_error": error, "memcpy_us": 1, "memcpy_p99_us": 1}
        monkeypatch.setattr("comparison.contenders.run", lambda command: json.dumps(row))
        return Contenders(Site(ROOT, ["0", "1"]), 1).codecs(MIB, [codec])

    assert measure(right)
    with pytest.raises(Failure, match="relative error"):
        measure(wrong)


@pytest.mark.parametrize(
    "arguments",
    ["--docs --only list", "--docs --largest 4096", "--hosts a,b --only kernels", "--hosts a"],
)
def test_bad_usage(arguments):
    with pytest.raises(SystemExit, match="2"):
        options.parse(arguments.split())


def test_the_headlines_name_the_fastest_peer(monkeypatch):
    monkeypatch.setattr(headlines, "HEADLINES", [("Work", "average", "pool memory", MIB)])
    rows = AVERAGES + turns("average", "Gloo", "all_reduce", MIB, 900, 900, 900)
    assert "| Work | 100 µs | 200 µs, Open MPI | 2.00 |" in headlines.table_of(Results(rows))


def test_the_manual_has_a_place_for_every_table():
    pages = "".join((ROOT / page).read_text() for page in report.PAGES)
    nesting = {"soft-roce", "slow-link"}
    others = {"machine", "targets", "headlines", "projected-packets", "projected-codecs", "end"}
    assert set(re.findall(r"<!-- (.+) -->", pages)) == set(EXPERIMENTS) - nesting | others
