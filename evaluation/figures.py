"""The report's figures, as SVG."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evaluation.cell import Probe
from evaluation.gap import Measure, stacks
from evaluation.metrics import METRICS, Scoring
from evaluation.ranking import Ranking
from tracking.tank import Tank

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#999933")  # told apart without red-green
DASHES = ("-", "--", "-.", ":")
REAL = "#111111"
PATH_SAMPLES = 300  # a minute
STYLE: dict = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.hashsalt": "robofish",
    "text.parse_math": False,  # names are the user's text
    "figure.constrained_layout.use": True,
}


def colour(probe: Probe, model: str) -> str:
    return COLOURS[list(probe.simulated).index(model) % len(COLOURS)]


@matplotlib.rc_context(STYLE)
def standings(ranking: Ranking) -> str:
    probe = ranking.probes[0]
    figure = Figure(figsize=(8, 1.0 + 0.4 * len(ranking.standings)))
    axes = figure.subplots()
    for row, standing in enumerate(ranking.standings):
        axes.barh(row, standing.floor, 0.6, color="#d5d5d5", label=None if row else "noise floor")
        axes.plot([standing.low, standing.high], [row, row], color=colour(probe, standing.model), linewidth=2)
        axes.plot(standing.score, row, "o", color=colour(probe, standing.model), markersize=8)
    axes.set_yticks(range(len(ranking.standings)), [standing.model for standing in ranking.standings])
    axes.set(xlabel="Gap with its 95 % interval (standard deviations; lower is better)", xlim=(0, None))
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", frameon=False)
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def distributions(probe: Probe, measures: Sequence[Measure], tank: Tank, scoring: Scoring) -> str:
    """Cumulative, because the gap is then the area between two curves."""
    columns = 3 if len(measures) > 4 else 2
    rows = -(-len(measures) // columns)
    figure = Figure(figsize=(8, 0.4 + 1.8 * rows))
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
    sides = [(probe.real, {"color": REAL, "linewidth": 2.5})]
    for i, (model, trials) in enumerate(probe.simulated.items()):
        sides.append((trials, {"color": colour(probe, model), "linestyle": DASHES[i % len(DASHES)], "linewidth": 1.4}))
    limits: dict[Measure, list[float]] = {measure: [] for measure in measures}
    for trials, style in sides:
        stacked = stacks(trials, tank, scoring)
        for axes, measure in zip(panels.flat, measures, strict=False):
            nodes, cdf = stacked[measure].nodes, stacked[measure].cdf(np.ones((1, len(trials))))[0]
            axes.plot(np.r_[nodes[0], nodes], np.r_[0, cdf], drawstyle="steps-post", **style)
            limits[measure] += list(nodes[np.searchsorted(cdf, [0.005, 0.99])])
    for axes, measure in zip(panels.flat, measures, strict=False):
        metric, low, high = METRICS[measure.metric], min(limits[measure]), max(limits[measure])
        per = ", per trial" if measure.level == "per_trial" else ""
        margin = 0.03 * (high - low) or 0.01
        axes.set(xlabel=f"{metric.label}{per} ({metric.unit})", xlim=(low - margin, high + margin))
    for axes in panels[:, 0]:
        axes.set_ylabel("Share at or below")
    for axes in panels.flat[len(measures) :]:
        axes.remove()
    labels = [_real_label(probe), *probe.simulated]
    figure.legend(panels[0, 0].lines, labels, loc="outside upper center", ncols=min(len(labels), 6), frameon=False)
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def trajectories(probe: Probe, tank: Tank) -> str:
    """The first trial, beside each model's first simulation of it."""
    sides = [(_real_label(probe), probe.real[0], REAL)]
    sides += [(model, trials[0], colour(probe, model)) for model, trials in probe.simulated.items()]
    columns = len(sides) if len(sides) <= 4 else 3
    rows = -(-len(sides) // columns)
    figure = Figure(figsize=(8, rows * (8 / max(columns, 3) + 0.3)))
    panels: list[Axes] = list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for axes, (title, trial, ink) in zip(panels, sides, strict=False):
        fish, partner = trial.path[:, :PATH_SAMPLES]
        axes.plot(*tank.outline.T, color="#666666", linewidth=1)
        axes.plot(partner.real, partner.imag, color="#bbbbbb", linewidth=1)
        axes.plot(fish.real, fish.imag, color=ink, linewidth=1)
        axes.set(title=title, aspect="equal", xlabel="x (cm)", ylabel="y (cm)", frame_on=False)
        axes.label_outer()
    for axes in panels[len(sides) :]:
        axes.remove()
    return _svg(figure)


def _real_label(probe: Probe) -> str:
    origin = probe.real[0].origin
    return "real fish" if origin in ("live", "imported") else f"{origin} trials"


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", bbox_inches="tight", metadata={"Date": None, "Creator": None})
    return text.getvalue()
