"""A run as a JSON file, to which experiments can be added later."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from comparison.launch import Failure
from comparison.results import Results, Row

KEPT = (
    "experiment side way bytes turn time_us p99_us wire_bytes other_memory_bytes descriptors "
    "job_seconds rounds error mtu work_requests doorbells copied_bytes probe_us steady"
).split()


def trimmed(row: Row) -> Row:
    """Only what the tables use, to five figures."""
    kept = {key: row[key] for key in KEPT if key in row}
    return {k: float(f"{v:.5g}") if isinstance(v, float) else v for k, v in kept.items()}


@dataclass
class Record:
    facts: dict[str, str]
    experiments: dict[str, list[Row]] = field(default_factory=dict)

    @property
    def results(self) -> Results:
        return Results([row for rows in self.experiments.values() for row in rows])

    def adopt(self, path: Path) -> None:
        """Take over the stored experiments, if they were measured as ours will be."""
        try:
            stored = json.loads(path.read_text())
            facts, experiments = dict(stored["run"]), dict(stored["experiments"])
        except FileNotFoundError:
            return
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Failure(f"cannot merge with {path}: {error!r}; run without --merge") from error
        for name, ours in self.facts.items():
            if facts.get(name) != ours:
                raise Failure(
                    f"cannot merge with {path}: its {name} is {facts.get(name)!r} and not {ours!r}"
                )
        self.experiments = experiments

    def save(self, path: Path) -> None:
        def lines(rows: list[Row]) -> str:
            return ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)

        body = ",\n".join(
            f'"{name}": [\n{lines(rows)}\n]' for name, rows in self.experiments.items()
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(f'{{"run": {json.dumps(self.facts)}, "experiments": {{\n{body}\n}}}}\n')
        draft.replace(path)
