"""The figure of `robofish power`."""

from itertools import cycle
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from evaluation.figures import COLOURS, DASHES, STYLE
from evaluation.power import Power


@matplotlib.rc_context(STYLE)
def plot_power(path: Path, curve: Power, share: float) -> None:
    figure = Figure(figsize=(6.5, 3.6))
    axes = figure.subplots()
    axes.axhline(100 * share, color="#999999", linewidth=1)
    styles = zip(curve.first, cycle(COLOURS), cycle(DASHES))
    lines = [axes.plot(curve.counts, 100 * first, dash, color=ink, marker=".")[0] for first, ink, dash in styles]
    axes.set(xscale="log", xlabel="Fish per probe", ylabel="Studies in which it comes first (%)", ylim=(0, 102))
    axes.set_xticks(curve.counts, map(str, curve.counts))
    axes.minorticks_off()
    axes.legend(lines, curve.models, title="The true model", frameon=False, loc="lower right")
    figure.savefig(path)
