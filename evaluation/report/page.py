"""Render `report.html`, which embeds all that it shows, and save its figures as SVG files."""

import base64
import hashlib
import json
import re
from collections import Counter
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

import jinja2

from evaluation.metrics.observables import OBSERVABLES
from evaluation.metrics.summary import PATH_SECONDS
from evaluation.report import by_value, figures, maps, three_way, wording
from evaluation.report.contents import Report
from evaluation.report.panels import label
from evaluation.stats.comparison import Probe
from evaluation.stats.gaps import Measure
from evaluation.stats.ranking import Gap, Ranking
from tracking.common.geometry import one_line
from tracking.resample import VELOCITY_TICKS, CleaningCounts
from tracking.track import TICK_S


def write_page(folder: Path, report: Report) -> None:
    sections = [_section(probe, ranking, report) for ranking in report.rankings for probe in ranking.probes]
    setting = wording.setting(report.ranking.probes, bool(report.controller))
    drawings = {
        "ranking": figures.scores(report.ranking, setting),
        "metrics": figures.heat_map(report.ranking, setting),
    }
    for number, section in enumerate(sections, 1):
        words = re.findall("[a-z0-9]+", section["probe"].name[:40].lower())
        drawings |= {"-".join([str(number), *words, kind]): one.svg for kind, one in section["pictures"].items()}
    effects = figures.animals_by_value(report.by) if report.by else None
    drawings |= {"differences": effects.svg} if effects else {}
    three_way_figures = [(found, figures.three_way(found)) for found in report.three_way]
    drawings |= {f"three-way-{number}": picture.svg for number, (_, picture) in enumerate(three_way_figures, 1)}
    (folder / "figures").mkdir()
    for name, svg in drawings.items():
        (folder / "figures" / f"{name}.svg").write_text(svg, encoding="utf-8")

    script = _read("report.js")
    templates = environment()
    templates.globals |= {"metrics": report.scoring.metrics, "wording": wording, "darkest_gap": figures.DARKEST_GAP}
    templates.globals |= {"observables": OBSERVABLES, "three_way": three_way}
    templates.filters |= {"contrast_name": three_way.contrast_name, "strokes": maps.strokes}
    html = templates.get_template("report.html").render(
        report=report,
        ranking=report.ranking,
        summary=report.summary(),
        scores_figure=drawings["ranking"],
        sections=sections,
        by_value=by_value,
        effects_figure=effects,
        three_way_figures=three_way_figures,
        own_order=_own_order(report.ranking),
        arms=_arms(report),
        wall=one_line(report.tank.boundaries) @ [1, 1j],
        path_seconds=PATH_SECONDS,
        sample_s=VELOCITY_TICKS * TICK_S,
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )
    (folder / "report.html").write_text(html, encoding="utf-8")


def environment() -> jinja2.Environment:
    """The templates, with the filters that every page uses."""
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    templates.filters |= {
        "image": lambda svg: "data:image/svg+xml;base64," + _base64(svg.encode()),
        "number": _number,
        "digits": lambda value: f"{value:z.3g}".replace("-", "\N{MINUS SIGN}"),
        "percent": lambda share: f"{100 * share:.0f}\N{NO-BREAK SPACE}%",
        "json": lambda value: json.dumps(value, indent=1, ensure_ascii=False),
    }
    return templates


def _section(probe: Probe, ranking: Ranking, report: Report) -> dict[str, Any]:
    """What the template needs for one probe's part of the page."""
    gaps: dict[Measure, dict[str, Gap]] = {}
    for gap in ranking.gaps:
        if gap.probe == probe.name:
            gaps.setdefault(Measure(gap.metric, gap.level), {})[gap.model] = gap
    shown = [m for m in gaps if m.level == "pooled" or Measure(m.metric, "pooled") not in gaps]
    setting = wording.setting([probe], bool(report.controller))
    heading = f"{setting}: {wording.fish([probe])} ({label(probe.name, 40)})"
    pictures = {
        "distributions": figures.distributions(probe, shown, report.tank, report.scoring, heading),
        "tank": maps.occupancy(probe, "tank", report.tank, heading),
        "partner": maps.occupancy(probe, "partner", report.tank, heading),
        "paths": maps.paths(probe, report.tank, heading),
        "curves": figures.curves(probe, heading),
    }
    for other, force in product(("neighbour", "lure"), maps.FORCES):
        pictures[f"{other}-{force}"] = maps.forces(probe, other, force, report.tank, heading)
    return {
        "probe": probe,
        "setting": setting,
        "tested": not ranking.too_few_animals,
        "gaps": gaps,
        "pictures": {kind: picture for kind, picture in pictures.items() if picture},
        "examples": maps.examples(probe),
        "cleaning": CleaningCounts.total(trial.cleaning for trial in probe.real),
    }


def _own_order(ranking: Ranking) -> list[str]:
    """The models that have a policy of their own, by their gap under it alone."""
    scores = {result.model: result.own_policy.score for result in ranking.results if result.own_policy}
    return sorted(scores, key=scores.__getitem__)


def _arms(report: Report) -> dict[str, tuple[int, int]]:
    """For each condition, how many trials were ranked and how many left out."""
    ranked = Counter(trial.condition for ranking in report.rankings for probe in ranking.probes for trial in probe.real)
    left_out = Counter(trial.condition for trial in report.left_out)
    return {arm: (ranked[arm], left_out[arm]) for arm in sorted(ranked | left_out)}


def _number(value: float, decimals: int = 2) -> str:
    return f"{value:z.{decimals}f}".replace("-", "\N{MINUS SIGN}")


def _read(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text(encoding="utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
