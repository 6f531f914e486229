"""What a run measured, and its medians over the turns."""

import statistics
from dataclasses import dataclass
from typing import Any

OURS = "gradwire"

# One way's figures in one turn: side, way, bytes, time_us and whatever else its program printed.
Row = dict[str, Any]


class NotMeasured(LookupError):
    """The run left out what was asked for."""


@dataclass(frozen=True)
class Figure:
    """One way at one size, over all its turns."""

    rows: list[Row]

    def __getitem__(self, key: str) -> float:
        values = [row[key] for row in self.rows if key in row]
        if not values:
            raise NotMeasured(key)
        return float(statistics.median(values))

    def __contains__(self, key: str) -> bool:
        return any(key in row for row in self.rows)

    @property
    def side(self) -> str:
        return str(self.rows[0]["side"])

    @property
    def way(self) -> str:
        return str(self.rows[0]["way"])

    @property
    def time(self) -> float:
        return self["time_us"]

    @property
    def spread(self) -> tuple[float, float]:
        times = [row["time_us"] for row in self.rows]
        return min(times), max(times)


@dataclass(frozen=True)
class Results:
    rows: list[Row]

    def where(self, **wanted: object) -> "Results":
        return Results([r for r in self.rows if all(r.get(k) == v for k, v in wanted.items())])

    def distinct(self, key: str) -> list[Any]:
        return list(dict.fromkeys(row[key] for row in self.rows))

    def figures(self) -> list[Figure]:
        """Of rows at one size."""
        ways = dict.fromkeys((row["side"], row["way"]) for row in self.rows)
        return [Figure(self.where(side=side, way=way).rows) for side, way in ways]

    def best(self, **wanted: object) -> Figure:
        """The fastest of the ways that ran in every turn: one lucky turn proves nothing."""
        figures = [figure for figure in self.where(**wanted).figures() if "time_us" in figure]
        if not figures:
            raise NotMeasured(wanted)
        turns = max(len(figure.rows) for figure in figures)
        return min((f for f in figures if len(f.rows) == turns), key=lambda figure: figure.time)
