"""A run's tables and plots, in a folder of their own and in the docs."""

import shutil
from pathlib import Path

from comparison import headlines, markdown, plots, tables
from comparison.record import Record

PAGES = ("docs/performance.md", "README.md")
PLOTS = "docs/performance"


def write(record: Record, folder: Path, is_one_host: bool) -> str:
    parts = tables.all_tables(record.results, record.facts, is_one_host)
    report = "\n".join(f"## {name}\n\n{text}" for name, text in parts.items())
    (folder / "tables.md").write_text(report)
    plots.draw_all(record.results, folder)
    return report


def publish(record: Record, folder: Path, root: Path) -> None:
    """`folder` has the run's JSON and plots, and `root` is the repository."""
    parts = tables.all_tables(record.results, record.facts, is_one_host=True)
    parts["headlines"] = headlines.table_of(record.results)
    for page in (root / name for name in PAGES):
        page.write_text(markdown.fill_in(page.read_text(), parts))
    (root / PLOTS).mkdir(exist_ok=True)
    for file in (folder / "results.json", *folder.glob("*.svg")):
        shutil.copy(file, root / PLOTS)
