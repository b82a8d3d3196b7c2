"""Options that several commands share."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tracking.errors import InputError

if TYPE_CHECKING:
    from tracking.tank import Tank


def finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("expected a finite number")
    return value


StudyFolder = Annotated[Path, Argument(metavar="DIR", help="The study's folder.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Seconds = Annotated[float | None, Option(min=1, max=7200, callback=finite, help="Length of each trial.")]
TankName = Annotated[str | None, Option("--tank", help="In cm, where nothing else says it: 100x100, or circle:60.")]
Individuals = Annotated[bool, Option(help="Draw a new individual for each trial, or make all fish alike.")]
Species = Annotated[str | None, Option(help="The recorded species, where the files do not say it.")]
Window = Annotated[
    float | None,
    Option(min=0, callback=finite, help="In a replay, seconds between restarts from the real fish (30); 0 for never."),
]


def tank_named(name: str | None) -> "Tank | None":
    from tracking.tank import Tank

    return None if name is None else Tank.parse(name)


def window_s(seconds: float | None) -> float:
    if seconds and seconds < 1:
        raise InputError(f"--window is {seconds:g}; expected 1 s or more, or 0 for no restarts")
    return 30.0 if seconds is None else seconds
