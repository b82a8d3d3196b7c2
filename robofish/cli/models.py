"""Commands that fit, check and simulate fish models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import robofish
from robofish.cli.options import (
    BodyCm,
    Controller,
    IdealTracking,
    Individuals,
    MaxSpeed,
    Seconds,
    Seed,
    Species,
    Speed,
    Window,
    finite,
    runs_jobs,
    takes_import_keywords,
)
from robofish.cli.output import say
from tracking.common.errors import InputError


@runs_jobs
@takes_import_keywords
def fit(
    import_options: dict[str, Any],
    model: Annotated[str, Argument(metavar="MODEL", help="follow, zone, force, cnn, animarl, burst or a plug-in.")],
    tracks: Annotated[list[str], Argument(metavar="TRACKS...", help="Files, folders, manifests, or LABEL=PATH.")],
    out: Annotated[Path, Option(metavar="PATH", help="A new folder. Its path then names the fitted model.")],
    species: Species = None,
    credit: Annotated[str | None, Option(help="Who made the recordings; goes into the card.")] = None,
    individuals: Individuals = True,
    effort: Annotated[float, Option(min=0.01, max=100, callback=finite, help="Multiplies the time spent.")] = 1.0,
    folds: Annotated[int | None, Option(metavar="K", help="Cross-validate by animal, then fit on all.")] = None,
    refit: Annotated[bool, Option("--refit", help="After the fit with a fifth held out, fit on all.")] = False,
    intervals: Annotated[bool, Option("--intervals", help="Give each parameter a 95 % interval.")] = False,
    body_cm: BodyCm = None,
    speed: Speed = None,
    max_speed: MaxSpeed = None,
    ideal_tracking: IdealTracking = False,
    seed: Seed = 0,
    method: Annotated[str | None, Option(help="animarl: guided (the default), dqdil, dqcil, dqaas, dqn or bc.")] = None,
    step: Annotated[float | None, Option(min=0.01, max=2, help="animarl: its time step in seconds (0.2).")] = None,
    no_offline: Annotated[bool, Option("--no-offline", help="animarl: skip the offline phase.")] = False,
    target: Annotated[str | None, Option(help="animarl: the agent that the others chase, or a point x,y.")] = None,
    contact_cm: Annotated[float | None, Option(min=0, help="animarl: this near the target is success.")] = None,
    task_weight: Annotated[float | None, Option(min=0, help="animarl: weight of the reward for success (0).")] = None,
) -> None:
    """Fit a fish model to recordings of 1 to 30 fish, with or without a robot, and write its card."""
    card = robofish.fit(
        model,
        _by_condition(tracks),
        out=out,
        effort=effort,
        folds=folds,
        refit=refit,
        intervals=intervals,
        seed=seed,
        species=species,
        credit=credit,
        individuals=individuals,
        body_cm=body_cm,
        speed_cm_s=speed,
        max_speed_cm_s=max_speed,
        ideal_tracking=ideal_tracking,
        method=method,
        step_s=step,
        offline=False if no_offline else None,
        target=target,
        contact_cm=contact_cm,
        task_weight=task_weight,
        **import_options,
    )._origin.card
    fitted_name = f"{model}@{out}" if ":" in model else out
    say(*card.summary(), *card.notes, f"Wrote {out}. Name it as {fitted_name}")


def check_model(model: Annotated[str, Argument(metavar="MODEL", help="Such as mine:Shy.")]) -> None:
    """Check that a fish model runs, repeats with a seed, and can be saved and loaded."""
    from robofish.registry import find_model
    from sim.fish.contract import check

    results = check(find_model(model).model)
    for rule, fault in results.items():
        say(f"FAIL  {rule}: {fault}" if fault else f"ok    {rule}")
    if broken := [rule for rule, fault in results.items() if fault]:
        raise InputError(f"{model} breaks the contract: {'; '.join(broken)}")


@takes_import_keywords
def simulate(
    import_options: dict[str, Any],
    model: Annotated[str, Option(help="The fish model.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, for one .hdf5 per trial.")],
    recorded: Annotated[list[Path] | None, Argument(metavar="[TRIAL]...", help="For --replay or --like.")] = None,
    policy: Annotated[str | None, Option(help="A policy file, scripted, as-fish:MODEL or module:Class.")] = None,
    pair: Annotated[bool, Option("--pair", help="The same as --fish 2.")] = False,
    fish: Annotated[
        int | None, Option(min=1, help="Model fish in each trial, up to 30: alone, or with --policy.")
    ] = None,
    replay: Annotated[bool, Option("--replay", help="Replay the robot's path in each TRIAL (file or folder).")] = False,
    like: Annotated[
        bool, Option("--like", help="Fish alone, with the tank, group size, length and tracker of each TRIAL.")
    ] = False,
    window: Window = None,
    ideal_tracking: IdealTracking = False,
    trials: Annotated[
        int | None, Option(min=1, max=100_000, help="How many (18), or how many for each TRIAL (1).")
    ] = None,
    seconds: Seconds = None,
    individuals: Individuals = True,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="Film two minutes of the first trial, beside the real one if any.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Simulate model fish: under a policy, without a lure, with a recorded robot, or like some recordings."""
    if pair and fish not in (None, 2):
        raise InputError("--pair is two fish; leave --fish out")
    fish = 2 if pair else fish
    alone = bool(fish) and policy is None and not recorded
    if [policy is not None, alone, replay, like].count(True) != 1 or (replay or like) != bool(recorded):
        raise InputError("give exactly one of --policy P, --fish N (or --pair), --replay TRIAL... and --like TRIAL...")
    files = robofish.simulate(
        model,
        out=out,
        fish=fish,
        policy=policy,
        replay=recorded if replay else None,
        like=recorded if like else None,
        trials=trials,
        seconds=seconds,
        window_s=window,
        ideal_tracking=ideal_tracking,
        individuals=individuals,
        seed=seed,
        video=video,
        **import_options,
    )
    say(f"Wrote {len(files)} simulated {'trial' if len(files) == 1 else 'trials'} to {out}")
    if video:
        say(f"Wrote {video}")


@takes_import_keywords
def what_if(
    import_options: dict[str, Any],
    model: Annotated[str, Argument(metavar="MODEL", help="Any fish model, or a fit of animarl with conditions.")],
    tracks: Annotated[list[str], Argument(metavar="TRACKS...", help="Files, folders, manifests, or LABEL=PATH.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, for the report, its numbers and the tracks.")],
    conditions: Annotated[
        str | None, Option(help="Which to compare, in order, separated by commas; also other controllers or policies.")
    ] = None,
    controller: Controller = None,
    metrics: Annotated[str | None, Option(help="Your own, as module:function, separated by commas.")] = None,
    seconds: Annotated[
        float | None, Option(min=1, max=7200, callback=finite, help="Compare only so much of each recording (all).")
    ] = None,
    simulations: Annotated[
        int | None, Option(min=1, max=2000, help="Simulated trials per condition (up to 200).")
    ] = None,
    ideal_tracking: IdealTracking = False,
    seed: Seed = 0,
) -> None:
    """What would the same animals do in another condition, and can the model be trusted to say?"""
    result = robofish.what_if(
        model,
        _by_condition(tracks),
        conditions=None if conditions is None else [name.strip() for name in conditions.split(",") if name.strip()],
        controller=controller,
        metrics=None if metrics is None else metrics.replace(",", " ").split(),
        seconds=seconds,
        simulations=simulations,
        ideal_tracking=ideal_tracking,
        seed=seed,
        out=out,
        **import_options,
    )
    print("", result.text, f"Report: {out / 'report.html'}, beside what-if.png and {len(result)} tracks", sep="\n")


def _by_condition(sources: list[str]) -> dict[str, list[str]]:
    """The paths under their labels, or under "" if they have none."""
    found: dict[str, list[str]] = {}
    for source in sources:
        label, _, path = ("", "", source) if Path(source).exists() or "=" not in source else source.partition("=")
        found.setdefault(label, []).append(path)
    return found
