"""The table in docs/benchmarks.md."""

from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
HEADER = "| Benchmark | Figure | Measured | Baseline | Aim |"
BENCHMARKS = (  # in the table's order
    *("demo", "startup", "simulator", "training", "policies", "ranking", "resampling"),
    *("real_trials", "planted", "probes", "controller", "replay_bias"),
    *("fidelity", "cross_validation", "recovery", "animarl"),
    *("tracker_clips", "tracker_following", "tracker_speed", "rig", "rig_gap", "kills"),
)


class Figure(NamedTuple):
    what: str
    measured: str
    baseline: str = ""  # from the same run
    aim: str = ""
    met: bool = True

    def row(self, benchmark: str) -> str:
        aim = self.aim if self.met else f"{self.aim}: **missed**"
        return f"| `{benchmark}` | {self.what} | {self.measured} | {self.baseline} | {aim} |"


def rewrite(page: str, benchmark: str, figures: Iterable[Figure]) -> str:
    """The page with this benchmark's rows replaced."""
    lines = page.split("\n")
    start = lines.index(HEADER) + 2
    old = list(takewhile(lambda line: line.startswith("|"), lines[start:]))
    rows = {name: [row for row in old if row.startswith(f"| `{name}` |")] for name in BENCHMARKS}
    rows[benchmark] = [figure.row(benchmark) for figure in figures]
    lines[start : start + len(old)] = [row for own in rows.values() for row in own]
    return "\n".join(lines)
