"""Figures made of equal panels. The SVG file has them in rows; the page crops each out, to fit any screen."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

COLUMNS = 4
PANEL_PT = 150
_HEADING_PT = 22
_PLOT_PT = (38, 32, 104, 102)  # left, bottom, width, height within a panel


class PanelFigure(NamedTuple):
    """A rendered `PanelGrid`."""

    svg: str
    size_pt: tuple[float, float]
    panels: list[tuple[int, int, int, int]]  # x, y from the top, width, height


class PanelGrid:
    """A heading above rows of panels. The layout is fixed, which is several times faster than Matplotlib's engines."""

    def __init__(self, panels: int, heading: str) -> None:
        self._size_pt = PANEL_PT * COLUMNS, _HEADING_PT + PANEL_PT * -(-panels // COLUMNS)
        self.figure = Figure(figsize=(self._size_pt[0] / 72, self._size_pt[1] / 72))
        self.figure.set_layout_engine("none")
        self.figure.text(0.02, 1 - 14 / self._size_pt[1], heading)
        places = (divmod(i, COLUMNS) for i in range(panels))
        self._panels = [(column * PANEL_PT, _HEADING_PT + row * PANEL_PT, PANEL_PT, PANEL_PT) for row, column in places]

    def axes(self, panel: int, box_pt: tuple[int, int, int, int] = _PLOT_PT) -> Axes:
        (x, y, *_), (left, bottom, width, height), (across, up) = self._panels[panel], box_pt, self._size_pt
        box = (x + left) / across, 1 - (y + PANEL_PT - bottom) / up, width / across, height / up
        axes = self.figure.add_axes(box)
        axes.locator_params(nbins=4)
        # Labels that are given a place are not measured against the ticks.
        axes.xaxis.set_label_coords(0.5, 0, offset_copy(axes.transAxes, self.figure, y=-18, units="points"))
        axes.yaxis.set_label_coords(0, 0.5, offset_copy(axes.transAxes, self.figure, x=-25, units="points"))
        return axes

    def axes_with_rows(self, panel: int) -> Axes:
        """With room at the left for `name_rows`."""
        axes = self.axes(panel, (54, 32, 88, 102))
        axes.xaxis.set_label_coords(0.3, -0.18)
        return axes

    def picture(self) -> PanelFigure:
        return PanelFigure(svg(self.figure), self._size_pt, self._panels)


def svg(figure: Figure) -> str:
    """The figure as SVG text, without a date, so that it is reproducible."""
    text = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the text stays text, for the reader's fonts to draw
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def name_rows(axes: Axes, names: Sequence[str], heading: str) -> None:
    """Label a panel that has a row for each name, from the top down. Up to four names may take two lines each."""
    wrapped = [textwrap.wrap(label(name, 40), 11, break_long_words=False) for name in names]
    shown = [
        "\n".join(label(line, 11) for line in lines) if len(lines) <= 2 and len(names) <= 4 else label(name, 11)
        for name, lines in zip(names, wrapped, strict=True)
    ]
    axes.set_yticks(range(len(names)), shown, fontsize=8)
    axes.locator_params(axis="x", nbins=3)
    axes.set(xlabel=label(heading, 30), ylim=(len(names) - 0.5, -0.5))


def label(name: str, longest: int = 18) -> str:
    """A user's name for something, shortened to fit a panel and without the characters that XML forbids."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= longest else f"{name[: longest // 2 - 1]}…{name[-longest // 2 :]}"
