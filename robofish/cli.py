"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import math
import sys
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from robofish import __version__
from tracking.errors import InputError, RigError

if TYPE_CHECKING:
    from evaluation.report import Report
    from tracking.tank import Tank

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("expected a finite number")
    return value


StudyFolder = Annotated[Path, Argument(metavar="DIR", help="The study's folder.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Seconds = Annotated[float | None, Option(min=1, max=7200, callback=_finite, help="Length of each trial.")]
TankName = Annotated[str | None, Option("--tank", help="In cm, where nothing else says it: 100x100, or circle:60.")]
Individuals = Annotated[bool, Option(help="Draw a new individual for each trial, or make all fish alike.")]
Species = Annotated[str | None, Option(help="The recorded species, where the files do not say it.")]
Window = Annotated[
    float | None,
    Option(min=0, callback=_finite, help="In a replay, seconds between restarts from the real fish (30); 0 for never."),
]


def _version(wanted: bool) -> None:
    if wanted:
        print(f"robofish {__version__}")
        raise typer.Exit


@app.callback()
def robofish(
    version: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Rank models of fish behaviour by how well they predict fish that meet a robot."""


@app.command()
def demo(
    quick: Annotated[bool, Option("--quick", help="Only follow and zone, with fewer trials.")] = False,
    retrain: Annotated[bool, Option("--retrain", help="Train the neural models' policies too.")] = False,
    hidden: Annotated[str, Option(metavar="MODEL", help="The model that plays the fish.")] = "zone",
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder (demo-output).")] = None,
    seed: Seed = 1,
) -> None:
    """The whole loop on the mock rig, with a hidden model as the fish."""
    from robofish import demo

    free = (Path("demo-output" if i == 1 else f"demo-output-{i}") for i in count(1))
    out = out or next(path for path in free if not path.exists())
    _show(demo.demo(out, hidden, quick, retrain, seed, print), out / "report")
    print(f"The hidden model was {hidden}.")


@app.command()
def init(folder: StudyFolder) -> None:
    """Start a study. As written, it runs on the mock rig."""
    from robofish import study

    study.create(folder)
    print(f"Wrote {folder / study.FILE}. Edit it if you like, then run: robofish train {folder}")


@app.command()
def train(
    folder: StudyFolder, seed: Annotated[int | None, Option(min=0, help="In place of the study's seed.")] = None
) -> None:
    """Train a policy against each of the study's models that has none yet."""
    from robofish.study import Study
    from robofish.training import train_missing

    paths = train_missing(Study.open(folder), seed)
    print("\n".join(f"Wrote {path}" for path in paths) or "Every model has its policy; move one away to train it anew.")


@app.command()
def run(
    folder: StudyFolder,
    trials: Annotated[int | None, Option(min=1, help="How many to run; all that are left, if not given.")] = None,
    seconds: Seconds = None,
    realtime: Annotated[bool, Option("--realtime", help="Run the mock rig at the pace of a real one.")] = False,
    unattended: Annotated[bool, Option("--unattended", help="Do not wait for Enter before each trial.")] = False,
) -> None:
    """Run the next trials of the study's schedule, into DIR/trials."""
    from robofish.jobs import progress
    from robofish.running import locked, pending, run_slots
    from robofish.study import Slot, Study

    study, attended = Study.open(folder), not unattended and sys.stdin.isatty()

    def ready(slot: Slot) -> None:
        if attended:
            input(f"Trial {slot.number} is ready. Press Enter to put the fish in. ")

    with locked(study), progress(show=not attended) as bar:
        slots = pending(study)[:trials]
        tracks = run_slots(study, slots, seconds or study.plan.trials.seconds, realtime, ready) if slots else ()
        for track in bar.track(tracks, len(slots), description="Trials"):
            print(f"{track.name}: {track.origin} fish, probe {track.condition}, {len(track.goals) - 1} goals reached")
        left = len(pending(study))
    print(
        f"Trials left: {left}." if left else f"All trials are done. Next: robofish rank {folder} --out {folder}/report"
    )


@app.command()
def simulate(
    model: Annotated[str, Option(help="The fish model.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, for one .hdf5 per trial.")],
    recorded: Annotated[list[Path] | None, Argument(metavar="[TRIAL]...", help="What to --replay.")] = None,
    policy: Annotated[str | None, Option(help="Lead the fish: a policy file, or 'scripted'.")] = None,
    pair: Annotated[bool, Option("--pair", help="Two model fish and no robot.")] = False,
    replay: Annotated[bool, Option("--replay", help="Replay the robot's path in each TRIAL (file or folder).")] = False,
    window: Window = None,
    trials: Annotated[int | None, Option(min=1, max=100_000, help="How many (18), or how many per replay (1).")] = None,
    seconds: Seconds = None,
    tank: TankName = None,
    individuals: Individuals = True,
    seed: Seed = 0,
) -> None:
    """Simulate a model fish: under a policy, in a pair, or behind a recorded robot. Trials last 600 s by default."""
    from robofish import simulation
    from robofish.names import find_model

    if [policy is not None, pair, replay].count(True) != 1 or replay != bool(recorded):
        raise InputError("give exactly one of --policy P, --pair and --replay TRIAL...")
    if (seconds if replay else window) is not None:
        raise InputError("a replay lasts as long as its trial and takes --window; the others take --seconds")
    candidate, area = find_model(model, individuals=individuals), _tank(tank)
    if recorded:
        n = simulation.simulate_replays(candidate, recorded, area, trials or 1, _window(window), seed, out)
    elif policy is not None:
        n = simulation.simulate_policy(candidate, policy, area, trials or 18, seconds or 600, seed, out)
    else:
        n = simulation.simulate_pairs(candidate, area, trials or 18, seconds or 600, seed, out)
    print(f"Wrote {n} simulated {'trial' if n == 1 else 'trials'} to {out}")


@app.command()
def fit(
    model: Annotated[str, Argument(metavar="MODEL", help="follow, zone, force, cnn, animarl, or a plug-in.")],
    tracks: Annotated[list[str], Argument(metavar="TRACKS...", help="Files or folders; for animarl, also LABEL=PATH.")],
    out: Annotated[Path, Option(metavar="PATH", help="A new folder. Its path then names the fitted model.")],
    species: Species = None,
    credit: Annotated[str | None, Option(help="Who made the recordings; goes into the card.")] = None,
    individuals: Individuals = True,
    effort: Annotated[float, Option(min=0.01, max=100, callback=_finite, help="Multiplies the time spent.")] = 1.0,
    max_speed: Annotated[float, Option(help="In cm/s; anything faster is a tracking error.")] = 60.0,
    tank: TankName = None,
    seed: Seed = 0,
    method: Annotated[str | None, Option(help="animarl: dqdil, dqcil (with conditions), dqaas, dqn or bc.")] = None,
    step: Annotated[float | None, Option(min=0.01, max=2, help="animarl: its time step in seconds (0.2).")] = None,
    no_offline: Annotated[bool, Option("--no-offline", help="animarl: skip the offline phase.")] = False,
    target: Annotated[str | None, Option(help="animarl: the agent that the others chase, or a point x,y.")] = None,
    contact_cm: Annotated[float | None, Option(min=0, help="animarl: this near the target is success.")] = None,
    task_weight: Annotated[float | None, Option(min=0, help="animarl: weight of the reward for success (0).")] = None,
) -> None:
    """Fit a fish model to pairs, robot trials or both, and write its card."""
    from evaluation.metrics import Scoring
    from robofish.fitting import Fit

    options = {"method": method, "step_s": step, "offline": False if no_offline else None, "target": target}
    options |= {"contact_cm": contact_cm, "task_weight": task_weight}
    given = {name: value for name, value in options.items() if value is not None}
    scoring = Scoring.parse({"max_speed_cm_s": max_speed}, "--max-speed")
    card = Fit(model, scoring, individuals, effort, seed, given).run(tracks, out, _tank(tank), species, credit)
    for name, value in card.parameters.items():
        print(f"{name} = {value:.3g}" + (f", spread {card.spreads[name]:.2f}" if card.spreads.get(name) else ""))
    for what, figures in card.figures.items():
        print(f"{what}: " + ", ".join(f"{name}: {figure:.3g}" for name, figure in figures.items()))
    print(*card.notes, f"Wrote {out}. Name it as {f'{model}@' if ':' in model else ''}{out}", sep="\n")


@app.command()
def what_if(
    model: Annotated[str, Argument(metavar="MODEL", help="From `robofish fit animarl A=PATH B=PATH`.")],
    tracks: Annotated[list[Path], Argument(metavar="TRACKS...", help="The animals start as they do in these.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, for the tracks and a plot.")],
    seconds: Seconds = None,
    tank: TankName = None,
    seed: Seed = 0,
) -> None:
    """What would the same animals do, from the same start, in each of the model's conditions?"""
    from robofish import animarl

    conditions = animarl.what_if(model, tracks, _tank(tank), seconds, seed, out)
    print(f"Wrote tracks ({', '.join(conditions)}) and {out / 'what-if.png'}")


@app.command()
def check_model(model: Annotated[str, Argument(metavar="MODEL", help="Such as mine:Shy.")]) -> None:
    """Check that a fish model keeps the contract."""
    from robofish.names import find_model
    from sim.fish.contract import check

    results = check(find_model(model).model)
    for rule, fault in results.items():
        print(f"FAIL  {rule}: {fault}" if fault else f"ok    {rule}")
    if broken := [rule for rule, fault in results.items() if fault]:
        raise InputError(f"{model} breaks the contract: {'; '.join(broken)}")


@app.command()
def convert(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Track files.")],
    out: Annotated[Path, Option(help="X.csv or X.hdf5. Several files go into a folder X, in that format.")],
    fps: Annotated[float | None, Option(help="Frame rate, for a file without times.")] = None,
    cm_per_px: Annotated[float | None, Option(help="Scale, for a file in pixels.")] = None,
    tank: TankName = None,
) -> None:
    """Convert track files to our HDF5 or CSV."""
    from tracking.formats import read_track, track_files, write_track
    from tracking.storage import staged

    sources = track_files(files)
    if out.suffix.lower() == ".csv":
        print("A CSV keeps times and poses only: no tank, origin, animals, goals, or which part is scored.")
    tracks = (read_track(path, tank=tank, fps=fps, cm_per_px=cm_per_px) for path in sources)
    if len(sources) == 1:
        write_track(next(tracks), out)
        print(f"Wrote {out}")
        return
    if len({path.stem for path in sources}) < len(sources):
        raise InputError("two of these files have the same name; convert them one at a time")
    with staged(out.with_suffix("")) as folder:
        for track in tracks:
            write_track(track, folder / f"{track.name}{out.suffix}")
    print(f"Wrote {len(sources)} files to {out.with_suffix('')}")


@app.command()
def rank(
    trials: Annotated[list[Path], Argument(metavar="TRIALS...|DIR", help="Track files, folders of them, or a study.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the report.")],
    models: Annotated[str | None, Option(help="Separated by commas; else the study's, or all built-in ones.")] = None,
    simulations: Annotated[int, Option(min=1, max=2000, help="Simulated trials per model and probe.")] = 200,
    window: Window = None,
    tank: TankName = None,
    species: Species = None,
    individuals: Individuals = True,
    seed: Seed = 0,
) -> None:
    """Rank models by their gap to the trials: report.html, ranking.json, gaps.csv and trials.csv."""
    from robofish import comparison

    names = None if models is None else [name.strip() for name in models.split(",")]
    report = comparison.rank(trials, out, names, _tank(tank), species, individuals, simulations, _window(window), seed)
    _show(report, out)


def _tank(name: str | None) -> "Tank | None":
    from tracking.tank import Tank

    return None if name is None else Tank.parse(name)


def _window(seconds: float | None) -> float:
    if seconds and seconds < 1:
        raise InputError(f"--window is {seconds:g}; expected 1 s or more, or 0 for no restarts")
    return 30.0 if seconds is None else seconds


def _show(report: "Report", out: Path) -> None:
    from evaluation.report import verdict

    ranking = report.ranking
    width = max(5, *(len(standing.model) for standing in ranking.standings))
    print(f"\n   {'model':{width}}    gap  95 % interval  floor  first in")
    for place, s in enumerate(ranking.standings, 1):
        print(
            f"{place:2} {s.model:{width}} {s.score:6.2f} {s.low:5.2f} to {s.high:5.2f} {s.floor:6.2f} {s.p_best:9.0%}"
        )
    lines = verdict(ranking), report.agreement(), *report.caveats(), *report.all_notes()
    print("", *filter(None, lines), f"Report: {out / 'report.html'}", sep="\n")


def main() -> None:
    try:
        app()
    except (InputError, RigError, OSError) as error:
        sys.exit(f"robofish: {error}")
