"""The plots of a run, as SVG files."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure as Canvas

from comparison.markdown import number, size
from comparison.mpi import SIDE as MPI
from comparison.results import OURS, Results
from comparison.tables import shown


def save(canvas: Canvas, path: Path) -> None:
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gradwire"}):
        canvas.savefig(path, metadata={"Date": None, "Creator": None})


def speed_by_size(results: Results, path: Path) -> None:
    canvas = Canvas((7.5, 3.4), layout="constrained")
    axes = canvas.subplots()
    sizes = results.distinct("bytes")
    theirs = [results.best(side=MPI, bytes=count).time for count in sizes]
    for way in results.where(side=OURS).distinct("way"):
        ours = [(t, results.best(way=way, bytes=n)) for t, n in zip(theirs, sizes, strict=True)]
        axes.plot(sizes, [time / figure.time for time, figure in ours], "o-", label=way)
        high, low = ([time / figure.spread[end] for time, figure in ours] for end in (0, 1))
        axes.fill_between(sizes, low, high, alpha=0.15)
    axes.axhline(1, color="grey", label="Open MPI's best way")
    axes.set_xscale("log")
    axes.set_xticks(sizes, map(size, sizes), fontsize=8)
    axes.minorticks_off()
    axes.set(ylim=(0, None), ylabel="Speed of a round, times Open MPI's")
    axes.legend(frameon=False)
    save(canvas, path)


def bars(results: Results, title: str, path: Path) -> None:
    largest = max(results.distinct("bytes"))
    figures = shown(results.where(bytes=largest))[::-1]
    canvas = Canvas((7.5, 0.9 + 0.32 * len(figures)), layout="constrained")
    axes = canvas.subplots()
    drawn = axes.barh(
        [f"{figure.side}: {figure.way}" for figure in figures],
        [figure.time / 1e3 for figure in figures],
        xerr=[[abs(f.time - f.spread[end]) / 1e3 for f in figures] for end in (0, 1)],
        color=["C0" if figure.side == OURS else "silver" for figure in figures],
    )
    axes.bar_label(drawn, [number(figure.time / 1e3) for figure in figures], padding=3)
    axes.margins(x=0.12)
    axes.set(xlabel=f"{title} of {size(largest)}, in ms")
    save(canvas, path)


def draw_all(results: Results, folder: Path) -> None:
    for name, title in (("average", "Average"), ("codec-rounds", "Average")):
        if (rows := results.where(experiment=name)).rows:
            bars(rows, title, folder / f"{name}.svg")
    if (rows := results.where(experiment="average")).rows:
        speed_by_size(rows, folder / "sizes.svg")
