"""The files that `rank` writes."""

import base64
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files
from itertools import combinations
from math import isfinite
from pathlib import Path
from typing import Any

import jinja2

from evaluation import figures
from evaluation.cell import Probe
from evaluation.gap import Measure
from evaluation.metrics import METRICS, Scoring, Summary
from evaluation.ranking import Gap, LeftOut, Ranking
from tracking.spreadsheet import write_table
from tracking.tank import Tank

FORMAT = 1
_NOT_LIVE = {
    "mock": "These are mock trials: the fish was a model in a virtual tank. They say nothing about live fish.",
    "simulated": "These trials were simulated. They say nothing about live fish.",
    "replay": "These trials are simulated replays. They say nothing about live fish.",
}


@dataclass(frozen=True)
class Report:
    ranking: Ranking
    offline: Ranking | None  # of pairs, beside a ranking with a robot
    tank: Tank
    scoring: Scoring
    warnings: list[str]
    notes: list[str]
    provenance: dict[str, Any]
    unranked: Sequence[Summary] = ()
    left_out: Sequence[LeftOut] = ()
    replay: Ranking | None = None  # of the same trials, beside a ranking under a reconstructed controller

    @property
    def rankings(self) -> list[Ranking]:
        return [self.ranking, self.offline] if self.offline else [self.ranking]

    def caveats(self) -> list[str]:
        """What a reader must know to not take the result for a live closed loop, or for a fair one."""
        probes = self.ranking.probes
        origins = {trial.origin for probe in probes for trial in probe.real}
        result = [text for origin, text in _NOT_LIVE.items() if origin in origins]
        if replayed := [probe.name for probe in probes if probe.loop == "open"]:
            result.append(
                f"The comparison under “{'”, “'.join(replayed)}” is open loop: model fish met a replay of the robot's "
                "path. That robot had reacted to the real fish, so replay favours models that follow too eagerly."
            )
        if probes[0].loop == "offline":
            result.append("This comparison is offline: model pairs against recorded pairs. No fish met a robot.")
        return result + self.warnings

    def all_notes(self) -> list[str]:
        in_pairs = [f"Offline: {note}" for note in self.offline.notes if "goal" not in note] if self.offline else []
        return [*map(str, self.left_out), *self.notes, *self.ranking.notes, *in_pairs]

    def agreement(self) -> str | None:
        if self.offline is None:
            return None
        with_robot, in_pairs = ([standing.model for standing in ranking.standings] for ranking in self.rankings)
        swapped = [f"{b} ahead of {a}" for a, b in combinations(with_robot, 2) if in_pairs.index(b) < in_pairs.index(a)]
        if not swapped:
            return "Judged offline, on pairs of fish, the models come in the same order."
        return f"Judged offline, on pairs of fish, the order differs: it puts {', '.join(swapped)}."

    def summary(self) -> dict[str, Any]:
        """The contents of `ranking.json`."""
        settings = {"tank": str(self.tank), "scoring": self.scoring.model_dump(), "resamples": self.ranking.rounds}
        return {
            "format": FORMAT,
            **_result(self.ranking),
            "offline": self.offline and _result(self.offline) | {"agreement": self.agreement()},
            "caveats": self.caveats(),
            "notes": self.all_notes(),
            "probes": [_describe(probe) for ranking in self.rankings for probe in ranking.probes],
            "provenance": self.provenance | settings,
        }

    def gap_rows(self) -> list[dict[str, Any]]:
        """The rows of `gaps.csv`."""
        return [
            asdict(gap) | {"scaled_gap": gap.gap / gap.scale, "unit": metric.unit, "family": metric.family}
            for ranking in self.rankings
            for gap in ranking.gaps
            for metric in [METRICS[gap.metric]]
        ]

    def trial_rows(self) -> list[dict[str, Any]]:
        """The rows of `trials.csv`, with None where a trial has no value."""
        trials = [(probe.name, trial) for ranking in self.rankings for probe in ranking.probes for trial in probe.real]
        trials += [("", trial) for trial in self.unranked]
        theirs = list(dict.fromkeys(name for _, trial in trials for name in trial.columns))
        rows = []
        for probe, trial in trials:
            row: dict[str, Any] = {"trial": trial.name, "probe": probe}
            row |= {fact: getattr(trial, fact) for fact in ("animal", "condition", "origin", "seconds", "coverage")}
            row |= {name: float(value) if isfinite(value) else None for name, value in trial.values.items()}
            row |= trial.cleaning._asdict()
            rows.append(row | {f"own_{name}" if name in row else name: trial.columns.get(name) for name in theirs})
        return rows


def verdict(ranking: Ranking) -> str:
    best, *rest = ranking.standings
    gap = f"a gap of {best.score:.2f} standard deviations (95 % interval {best.low:.2f} to {best.high:.2f})"
    floor = f"if it were exactly right, chance alone would give about {best.floor:.2f}"
    if not rest:
        return f"The model {best.model} has {gap}; {floor}."
    tied = [standing.model for standing in rest if not standing.separated_from_best]
    order = f"but cannot be separated from {' or '.join(tied)}" if tied else "and is clearly ahead of every other model"
    return f"The model {best.model} comes first {order}. It has {gap}; {floor}."


def write_report(folder: Path, report: Report) -> None:
    summary = report.summary()
    (folder / "ranking.json").write_text(json.dumps(summary, indent=2, allow_nan=False), encoding="utf-8")
    for name, rows in ("gaps.csv", report.gap_rows()), ("trials.csv", report.trial_rows()):
        write_table(folder / name, list(rows[0]), (row.values() for row in rows))
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters["image"] = lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    page = templates.from_string(files("evaluation").joinpath("templates/report.html").read_text(encoding="utf-8"))
    html = page.render(
        summary,
        metrics=METRICS,
        standings_figure=figures.standings(report.ranking),
        sections=[_section(probe, ranking, report) for ranking in report.rankings for probe in ranking.probes],
    )
    (folder / "report.html").write_text(html, encoding="utf-8")


def _result(ranking: Ranking) -> dict[str, Any]:
    standings = [asdict(standing) for standing in ranking.standings]
    return {"ranking": standings, "winner": ranking.winner, "verdict": verdict(ranking)}


def _describe(probe: Probe) -> dict[str, Any]:
    return {
        "name": probe.name,
        "loop": probe.loop,
        "trained_on": probe.trained_on,
        "origins": sorted({trial.origin for trial in probe.real}),
        "trials": len(probe.real),
        "animals": len({trial.animal for trial in probe.real}),
        "minutes": sum(trial.seconds for trial in probe.real) / 60,
        "lowest_coverage": min(trial.coverage for trial in probe.real),
        "simulations_per_model": len(next(iter(probe.simulated.values()))),
    }


def _section(probe: Probe, ranking: Ranking, report: Report) -> dict[str, Any]:
    gaps: dict[Measure, dict[str, Gap]] = {}
    for gap in ranking.gaps:
        if gap.probe == probe.name:
            gaps.setdefault(Measure(gap.metric, gap.level), {})[gap.model] = gap
    shown = [m for m in gaps if m.level == "pooled" or Measure(m.metric, "pooled") not in gaps]
    return {
        "name": probe.name,
        "loop": probe.loop,
        "trial": probe.real[0].name,
        "gaps": gaps,
        "distributions": figures.distributions(probe, shown, report.tank, report.scoring),
        "trajectories": figures.trajectories(probe, report.tank),
    }
