"""The files that `rank` writes."""

import base64
import json
from collections.abc import Sequence
from dataclasses import asdict, astuple, fields
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from evaluation import figures
from evaluation.gap import Measure
from evaluation.metrics import METRICS, Scoring
from evaluation.ranking import ROUNDS, Gap, Probe, Ranking
from tracking.spreadsheet import write_table
from tracking.tank import Tank

FORMAT = 1
_NOT_LIVE = {
    "mock": "These are mock trials: the fish was a model in a virtual tank. They say nothing about live fish.",
    "simulated": "These trials were simulated. They say nothing about live fish.",
    "replay": "These trials are simulated replays. They say nothing about live fish.",
}


def caveats(probes: Sequence[Probe]) -> list[str]:
    """What a reader must know to not take the result for a live closed loop."""
    origins = {trial.origin for probe in probes for trial in probe.real}
    result = [text for origin, text in _NOT_LIVE.items() if origin in origins]
    if replayed := [probe.name for probe in probes if probe.replayed]:
        result.append(
            f"The comparison under “{'”, “'.join(replayed)}” is open loop: model fish met a replay of the robot's "
            "path. That robot had reacted to the real fish, so replay favours models that follow too eagerly."
        )
    return result


def verdict(ranking: Ranking) -> str:
    best, *rest = ranking.standings
    gap = f"a gap of {best.score:.2f} standard deviations (95 % interval {best.low:.2f} to {best.high:.2f})"
    floor = f"if it were exactly right, chance alone would give about {best.floor:.2f}"
    if not rest:
        return f"The model {best.model} has {gap}; {floor}."
    tied = [standing.model for standing in rest if not standing.separated_from_best]
    order = f"cannot be separated from {' or '.join(tied)}" if tied else "is clearly ahead of every other model"
    return f"The model {best.model} comes first and {order}. It has {gap}; {floor}."


def write_report(
    folder: Path, ranking: Ranking, probes: Sequence[Probe], tank: Tank, scoring: Scoring, provenance: dict[str, Any]
) -> None:
    summary = {
        "format": FORMAT,
        "ranking": [asdict(standing) for standing in ranking.standings],
        "winner": ranking.winner,
        "verdict": verdict(ranking),
        "caveats": caveats(probes),
        "notes": ranking.notes,
        "probes": [_describe(probe) for probe in probes],
        "provenance": provenance | {"tank": str(tank), "scoring": scoring.model_dump(), "resamples": ROUNDS},
    }
    (folder / "ranking.json").write_text(json.dumps(summary, indent=2, allow_nan=False), encoding="utf-8")
    write_table(
        folder / "gaps.csv",
        [*(field.name for field in fields(Gap)), "scaled_gap", "unit", "family"],
        ([*astuple(gap), gap.gap / gap.scale, *METRICS[gap.metric][1:]] for gap in ranking.gaps),
    )
    columns = ("animal", "condition", "origin", "seconds", "coverage")
    write_table(
        folder / "trials.csv",
        ["trial", "probe", *columns, *METRICS],
        (
            [trial.name, probe.name, *(getattr(trial, column) for column in columns), *trial.values.values()]
            for probe in probes
            for trial in probe.real
        ),
    )
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters["image"] = lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    page = templates.from_string(files("evaluation").joinpath("templates/report.html").read_text(encoding="utf-8"))
    html = page.render(
        summary,
        metrics=METRICS,
        standings_figure=figures.standings(ranking, probes[0]),
        sections=[_section(probe, ranking, tank, scoring) for probe in probes],
    )
    (folder / "report.html").write_text(html, encoding="utf-8")


def _describe(probe: Probe) -> dict[str, Any]:
    return {
        "name": probe.name,
        "loop": "open" if probe.replayed else "closed",
        "trained_on": probe.trained_on,
        "origins": sorted({trial.origin for trial in probe.real}),
        "trials": len(probe.real),
        "animals": len({trial.animal for trial in probe.real}),
        "minutes": sum(trial.seconds for trial in probe.real) / 60,
        "lowest_coverage": min(trial.coverage for trial in probe.real),
        "simulations_per_model": len(next(iter(probe.simulated.values()))),
    }


def _section(probe: Probe, ranking: Ranking, tank: Tank, scoring: Scoring) -> dict[str, Any]:
    gaps: dict[Measure, dict[str, Gap]] = {}
    for gap in ranking.gaps:
        if gap.probe == probe.name:
            gaps.setdefault(Measure(gap.metric, gap.level), {})[gap.model] = gap
    shown = [m for m in gaps if m.level == "pooled" or Measure(m.metric, "pooled") not in gaps]
    return {
        "name": probe.name,
        "trial": probe.real[0].name,
        "gaps": gaps,
        "distributions": figures.distributions(probe, shown, tank, scoring),
        "trajectories": figures.trajectories(probe, tank),
    }
