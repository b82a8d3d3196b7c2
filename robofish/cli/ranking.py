"""The commands `demo`, `rank` and `power`."""

from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import robofish
from robofish.cli.options import (
    BodyCm,
    Controller,
    IdealTracking,
    Individuals,
    MaxSpeed,
    Seed,
    Species,
    Speed,
    StudyFolder,
    Window,
    finite,
    runs_jobs,
    takes_import_keywords,
)

if TYPE_CHECKING:
    from evaluation.report.contents import Report


def demo(
    quick: Annotated[bool, Option("--quick", help="Only follow and zone, with fewer trials.")] = False,
    retrain: Annotated[bool, Option("--retrain", help="Train the neural models' policies too.")] = False,
    hidden: Annotated[str, Option(metavar="MODEL", help="The model that plays the fish.")] = "zone",
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder (demo-output).")] = None,
    seed: Seed = 1,
    fish: Annotated[int, Option(metavar="N", help="How many fish are in the tank together.")] = 1,
) -> None:
    """The whole loop on the mock rig, with a hidden model as the fish."""
    from robofish.workflows.demo import run_demo

    out = out or _free(Path("demo-output"))
    show_ranking(run_demo(out, hidden, quick, retrain, seed, print, fish), out / "report")
    print(f"The hidden model was {hidden}.")


@runs_jobs
@takes_import_keywords
def rank(
    import_options: dict[str, Any],
    trials: Annotated[list[Path], Argument(metavar="TRIALS...|DIR", help="Files, folders, manifests or a study.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the report.")],
    models: Annotated[str | None, Option(help="Separated by commas; else the study's, or the guppy models.")] = None,
    metrics: Annotated[
        str | None, Option(help="Your own, as module:function, separated by commas; else the study's.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also rank within each value of it, and compare the animals.")
    ] = None,
    simulations: Annotated[
        int | None, Option(min=1, max=2000, help="Simulated trials per model and probe (200; fewer for groups).")
    ] = None,
    window: Window = None,
    ideal_tracking: IdealTracking = False,
    controller: Controller = None,
    policies: Annotated[
        str | None, Option(help="The plug-ins that drove the lure, such as mine:Dart, if no study names them.")
    ] = None,
    species: Species = None,
    body_cm: BodyCm = None,
    speed: Speed = None,
    max_speed: MaxSpeed = None,
    near_wall: Annotated[float | None, Option(help="In cm; anything closer is near a wall (5 for a guppy).")] = None,
    individuals: Individuals = True,
    incomplete: Annotated[bool, Option("--incomplete", help="Also take trials that ended early.")] = False,
    excluded: Annotated[bool, Option("--excluded", help="Also take trials that were excluded.")] = False,
    seed: Seed = 0,
) -> None:
    """Rank models by their gap to the trials: report.html, ranking.json, gaps.csv and trials.csv."""
    result = robofish.rank(
        trials,
        out=out,
        models=None if models is None else [name.strip() for name in models.split(",")],
        metrics=None if metrics is None else metrics.replace(",", " ").split(),
        by=by,
        simulations=simulations,
        window_s=30.0 if window is None else window,
        ideal_tracking=ideal_tracking,
        controller=controller,
        policies=[name.strip() for name in policies.split(",")] if policies else (),
        species=species,
        body_cm=body_cm,
        speed_cm_s=speed,
        max_speed_cm_s=max_speed,
        near_wall_cm=near_wall,
        individuals=individuals,
        incomplete=incomplete,
        excluded=excluded,
        seed=seed,
        **import_options,
    )
    print("", result.text, f"Report: {out / 'report.html'}", sep="\n")


@runs_jobs
def power(
    folder: StudyFolder,
    share: Annotated[
        float, Option(min=0.5, max=0.99, callback=finite, help="How often the truth must come first.")
    ] = 0.9,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder for the curve (DIR/power).")] = None,
    seed: Seed = 0,
) -> None:
    """How many fish does this study need to tell its models apart? Plants each model as the truth in turn."""
    out = out or _free(folder / "power")
    print(robofish.power(folder, share=share, seed=seed, out=out).text)
    print(f"Wrote {out / 'power.svg'} and power.json")


def _free(path: Path) -> Path:
    """The path, or the first numbered variant of it that does not exist."""
    numbered = (path.with_name(f"{path.name}-{i}") for i in count(2))
    return next(free for free in chain([path], numbered) if not free.exists())


def show_ranking(report: "Report", out: Path) -> None:
    from evaluation.report.terminal import report_lines

    print("", *report_lines(report), f"Report: {out / 'report.html'}", sep="\n")
