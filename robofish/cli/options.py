"""Options that several commands share."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from robofish.cli.output import configure_logging


def finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("expected a finite number")
    return value


StudyFolder = Annotated[Path, Argument(metavar="DIR", help="The study's folder.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
StudySeed = Annotated[int | None, Option(min=0, help="In place of the study's seed.")]
Seconds = Annotated[float | None, Option(min=1, max=7200, callback=finite, help="Length of each trial.")]
Individuals = Annotated[bool, Option(help="Draw a new individual for each trial, or make all fish alike.")]
IdealTracking = Annotated[
    bool, Option("--ideal-tracking", help="Do not give simulations the errors of the tracker behind the recordings.")
]
Species = Annotated[str | None, Option(help="The recorded species, where the files do not say it.")]
BodyCm = Annotated[float | None, Option(help="The animal's length, to derive thresholds from (a guppy's 3).")]
Speed = Annotated[float | None, Option(help="The animal's median speed in cm/s (5); measured if --body-cm is given.")]
MaxSpeed = Annotated[float | None, Option(help="In cm/s; anything faster is a tracking error (12 times --speed).")]
Window = Annotated[
    float | None,
    Option(min=0, callback=finite, help="In a replay, seconds between restarts from the real fish (30); 0 for never."),
]
Controller = Annotated[
    str | None,
    Option(
        help="Simulate imported trials in closed loop, under approach-and-lead, despotic, follower or feedback; "
        "or by-condition, under the one that each trial's condition names."
    ),
]

VERBOSE_HELP = "Log each step to standard error."
_ABOUT_FILES = {
    "tank": (str, "SHAPE", "In cm, where nothing else says it: 100x100, circle:60 or ring:58,38."),
    "fps": (float, "F", "Frame rate, for files without times."),
    "walls": (str, "L,T,R,B", "Where the tank's left, top, right and bottom walls lie in the files' coordinates."),
    "cm_per_px": (float, "C", "Scale, for files in pixels. Without --walls, the tank starts in the picture's corner."),
    "calibration": (Path, "FILE", "From `robofish calibrate`, in place of --walls and --cm-per-px."),
    "robot": (str, "NAME", "Which agent is the robot, or 'none'."),
    "keypoint": (str, "NAME", "Which key point is the position, where an animal has several."),
    "min_likelihood": (float, "P", "Points under it are not seen (DeepLabCut: 0.6, SLEAP: 0.2)."),
    "arena": (str, "NAME", "Which arena to read, in files with several."),
    "join": (str, "A+B,C+D", "Which tracks are fragments of one path; or 'nearest', or 'none'."),
}


def reads_tracks(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `import_options` with one flag for each of its fields."""

    def with_import_options(**values: Any) -> None:
        from tracking.formats.options import ImportOptions

        import_options = ImportOptions().updated(**{name: values.pop(name) for name in _ABOUT_FILES})
        command(import_options=import_options, **values)

    return _with_options(with_import_options, command, _ABOUT_FILES)


def takes_import_keywords(command: Callable[..., None]) -> Callable[..., None]:
    """As `reads_tracks`, but `import_options` is a dict of keywords for a public function."""

    def with_keywords(**values: Any) -> None:
        command(import_options={name: values.pop(name) for name in _ABOUT_FILES}, **values)

    return _with_options(with_keywords, command, _ABOUT_FILES)


def runs_jobs(command: Callable[..., None]) -> Callable[..., None]:
    """Add --cluster."""

    def there(cluster: str | None, **values: Any) -> None:
        from robofish.runtime.cluster import on_cluster

        with on_cluster(cluster):
            command(**values)

    return _with_options(
        there, command, {"cluster": (str, "ADDRESS", "Work on this Dask scheduler, not on local cores.")}
    )


def with_verbose(command: Callable[..., None]) -> Callable[..., None]:
    """Add --verbose, which may also stand before the command's name."""

    def logged(verbose: bool | None, **values: Any) -> None:
        if verbose:
            configure_logging(verbose=True)
        command(**values)

    return _with_options(logged, command, {"verbose": (bool, None, VERBOSE_HELP)})


def _with_options(
    wrapper: Callable[..., None], command: Callable[..., None], options: Mapping[str, tuple[Any, str | None, str]]
) -> Callable[..., None]:
    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "import_options"]
    for name, (kind, metavar, text) in options.items():
        option = Annotated[kind | None, Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)]  # type: ignore[valid-type]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option))
    wrapper = wraps(command)(wrapper)
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
