"""Read a tank's shape from its text or its corners, and refuse one that is impossible."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tracking.common.errors import InputError
from tracking.tank import walls

MAX_SIZE_CM = 10_000
MAX_CORNERS = 64
MAX_HOLES = 16
_FORMS = (
    "'100x100' (width by height), 'circle:60' (diameter), 'ring:58,38' (outer and inner diameter) or "
    "'polygon:x,y x,y x,y ...', with ' hole:x,y x,y x,y ...' for each hole, in cm"
)

Corners = tuple[tuple[float, float], ...]


class Shape(NamedTuple):
    """A polygon with any holes, or a circle with any island. Corners go anticlockwise."""

    corners: Corners = ()
    radius: float = 0.0
    holes: tuple[Corners, ...] = ()
    island_radius: float = 0.0


def parse_shape(spec: Any) -> Shape:
    """From any of the forms that `Tank.parse` describes."""
    try:
        if not isinstance(spec, str):
            return _polygon(*spec) if len(spec) and np.ndim(spec[0]) == 2 else _polygon(spec)
        shape, numbers = (part.strip() for part in spec.lower().split(":", 1)) if ":" in spec else ("", spec.lower())
        if shape == "polygon":
            curves = re.split(r"hole\s*:", re.sub(r"\s*,\s*", ",", numbers))
            return _polygon(*([corner.split(",") for corner in curve.split()] for curve in curves))
        sizes = [float(size) for size in numbers.split("," if shape == "ring" else "x")]
        if all(0 < size <= MAX_SIZE_CM for size in sizes):
            if shape == "circle" and len(sizes) == 1:
                return Shape(radius=sizes[0] / 2)
            if shape == "ring":
                outer, inner = sizes
                if inner >= outer:
                    raise InputError(f"the ring {spec!r} holds no water; give the outer diameter, then the inner")
                return Shape(radius=outer / 2, island_radius=inner / 2)
            if not shape:
                return Shape(rectangle(*(size / 2 for size in sizes)))
    except InputError:
        raise
    except (TypeError, ValueError, KeyError):
        pass
    raise InputError(f"cannot read {spec!r} as a tank; expected {_FORMS}, up to {MAX_SIZE_CM} cm")


def rectangle(x: float, y: float) -> Corners:
    """The corners of a centred rectangle with these half sides."""
    return (-x, -y), (x, -y), (x, y), (-x, y)


def circle(radius: float) -> np.ndarray:
    """A closed curve (129, 2), anticlockwise."""
    angle = np.linspace(0, 2 * np.pi, 129)
    return radius * np.column_stack([np.cos(angle), np.sin(angle)])


def closed_curves(corners: Corners, holes: Iterable[Corners] = ()) -> tuple[np.ndarray, ...]:
    """A polygon's walls (n, 2), each with the water on its left and its first corner repeated last."""
    return np.array(corners + corners[:1]), *(np.array(hole[:1] + hole[::-1]) for hole in holes)


def edges(curves: Iterable[np.ndarray]) -> np.ndarray:
    """Both ends (n, 4) of each segment of these curves."""
    return np.vstack([np.hstack([curve[:-1], curve[1:]]) for curve in curves])


def is_convex(corners: Corners) -> bool:
    return bool(_sides(corners, corners).min() > -1e-9)


def _polygon(corners: Any, *holes: Any) -> Shape:
    if len(holes) > MAX_HOLES:
        raise InputError(f"a polygon can have up to {MAX_HOLES} holes, not {len(holes)}")
    outer = _anticlockwise(corners)
    found: list[Corners] = []
    for number, hole in enumerate(map(_anticlockwise, holes), 1):
        others = closed_curves(outer, found)
        in_water = _clearance(np.array(hole), others).min() > walls.SKIN_CM
        encloses = _clearance(np.vstack(others), closed_curves(hole)).max() > -walls.SKIN_CM
        if not in_water or encloses or any(_cross(hole, other) for other in (outer, *found)):
            raise InputError(
                f"hole {number} is not surrounded by water; a divider that touches a wall is part of that wall, "
                "so list its corners there"
            )
        found.append(hole)
    return Shape(outer, holes=tuple(found))


def _clearance(points: np.ndarray, curves: Iterable[np.ndarray]) -> np.ndarray:
    """The distance of each point from these walls, negative outside the water."""
    return walls.distances(points, edges(curves), 0.0, 0.0, False)[0]


def _anticlockwise(corners: Any) -> Corners:
    """The corners of a simple polygon, anticlockwise. Any other is refused."""
    xy = np.array([(float(x), float(y)) for x, y in corners]).reshape(-1, 2)
    if len(xy) > 3 and (xy[0] == xy[-1]).all():  # closed, as `Tank.boundaries` and GeoJSON list it
        xy = xy[:-1]
    if not 3 <= len(xy) <= MAX_CORNERS or not (np.abs(xy) <= MAX_SIZE_CM).all():
        raise InputError(f"a polygon needs 3 to {MAX_CORNERS} corners within {MAX_SIZE_CM} cm of the centre")
    z = xy @ [1, 1j]
    edge = np.roll(z, -1) - z
    area = (z.conj() * edge).imag.sum() / 2
    if _cross(xy, xy) or abs(area) < 1e-6 or not edge.all():
        raise InputError("the polygon crosses itself or has no area; list each corner once, going round the wall")
    return tuple(map(tuple, xy[:: 1 if area > 0 else -1].tolist()))


def _sides(polygon: Corners | np.ndarray, corners: Corners | np.ndarray) -> np.ndarray:
    """(edges, corners): positive where the corner lies to the left of the polygon's edge."""
    z = np.array(polygon) @ [1, 1j]
    return ((np.roll(z, -1) - z).conj()[:, None] * (np.array(corners) @ [1, 1j] - z[:, None])).imag


def _cross(first: Corners | np.ndarray, second: Corners | np.ndarray) -> bool:
    """Whether an edge of one polygon crosses an edge of the other."""
    one, other = (side * np.roll(side, -1, axis=1) < -1e-9 for side in (_sides(first, second), _sides(second, first)))
    return bool((one & other.T).any())
