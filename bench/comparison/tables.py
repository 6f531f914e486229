"""The tables of a run."""

from collections.abc import Iterator, Mapping, Sequence

from comparison import projection
from comparison.contenders import MIB
from comparison.markdown import durations, number, size, table
from comparison.results import OURS, Figure, Results
from comparison.targets import verdicts

# The side that the others' speed is given against, if it is not the fastest peer.
YARDSTICKS = {"kernels": "memcpy", "list": OURS, "codec-costs": OURS}


def time_cells(figure: Figure) -> list[str]:
    p99 = durations(figure["p99_us"]) if "p99_us" in figure else ""
    return [durations(figure.time), p99, durations(*figure.spread)]


def shown(rows: Results) -> list[Figure]:
    """All of our ways, and a peer's best unless its ways are different work."""
    return [
        figure
        for side in rows.distinct("side")
        for figure in (
            rows.where(side=side).figures()
            if side in (OURS, "pi-quant")
            else [rows.best(side=side)]
        )
    ]


def times(name: str, results: Results) -> str:
    def lines() -> Iterator[Sequence[object]]:
        for count in results.distinct("bytes"):
            figures = shown(results.where(bytes=count))
            peers = [figure for figure in figures if figure.side not in (OURS, "memcpy")]
            fixed = [figure for figure in figures if figure.side == YARDSTICKS.get(name)]
            yardstick = fixed[0] if fixed else min(peers, key=lambda figure: figure.time)
            for figure in figures:
                first = size(count) if figure is figures[0] and count else ""
                ratio = number(yardstick.time / figure.time)
                way = f"{figure.side}: {figure.way}"
                probe = durations(figure["probe_us"]) if "probe_us" in figure else ""
                unsteady = sum(not row.get("steady", True) for row in figure.rows)
                probe += f", {unsteady} unsteady" if unsteady else ""
                yield [first, way, *time_cells(figure), ratio, probe][: len(titles)]

    titles = ["Size", "Way", "Median", "p99", "Spread", "Speed"]
    titles += ["Probe"] if any("probe_us" in row for row in results.rows) else []
    return table(titles, lines())


def verbs(results: Results) -> str:
    ours = results.best(side=OURS)
    return (
        f"{times('verbs', results)}\nFor each MiB, both ranks together post "
        f"{number(ours['work_requests'])} work requests to their send queues, ring "
        f"{number(ours['doorbells'])} doorbells, and copy {number(ours['copied_bytes'])} bytes.\n"
    )


def consensus(results: Results) -> str:
    def line(figure: Figure) -> Sequence[object]:
        reached = "time_us" in figure
        cells = [durations(figure.time), durations(*figure.spread)] if reached else ["never", ""]
        return [f"`{figure.way}`", f"{figure['rounds']:.0f}", number(figure["error"]), *cells]

    return table(["Codec", "Rounds", "Error then", "Time", "Spread"], map(line, results.figures()))


def memory_of(figure: Figure) -> str:
    return f"{number(figure['other_memory_bytes'] / MIB)} MiB"


def gigabyte(results: Results) -> str:
    return table(
        ["Codec", "Size", "Median", "p99", "Spread", "Other memory of a rank"],
        (
            [f"`{codec}`", size(count), *time_cells(figure), memory_of(figure)]
            for codec in results.distinct("way")
            for count in results.distinct("bytes")
            for figure in [results.best(way=codec, bytes=count)]
        ),
    )


def many_ranks(results: Results) -> str:
    def line(figure: Figure) -> Sequence[object]:
        jobs = sorted(1e6 * row["job_seconds"] for row in figure.rows)
        whole_job = [durations(1e6 * figure["job_seconds"]), durations(jobs[0], jobs[-1])]
        return [figure.way, memory_of(figure), f"{figure['descriptors']:.0f}", *whole_job]

    titles = ["Graph", "Other memory of a rank", "Descriptors", "Whole job", "Spread"]
    return table(titles, map(line, results.figures()))


def targets(results: Results) -> str:
    def lines() -> Iterator[Sequence[object]]:
        for target, value in verdicts(results):
            goal = f"{target.least:.2g}" if target.least else f"up to {target.most:.4g}"
            verdict = "met" if target.is_met_by(value) else "**missed**"
            yield [target.work, f"{number(value)} {target.unit}", goal, verdict]

    return table(["Work", "Measured", "Target", ""], lines())


SPECIAL = {"verbs": verbs, "consensus": consensus, "gigabyte": gigabyte, "many-ranks": many_ranks}


def all_tables(results: Results, facts: Mapping[str, str], is_one_host: bool) -> dict[str, str]:
    parts = {"machine": table(["", "This run"], facts.items())}
    if is_one_host:
        parts["targets"] = targets(results)
    for name in results.distinct("experiment"):
        rows = results.where(experiment=name)
        parts[name] = SPECIAL[name](rows) if name in SPECIAL else times(name, rows)
    return {name: text for name, text in (parts | projection.tables(results)).items() if text}
