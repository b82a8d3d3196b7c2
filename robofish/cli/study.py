"""Commands that take a study from its plan to its trials."""

import sys
from typing import Annotated

from typer import Option

from robofish.cli.options import (
    Seconds,
    StudyFolder,
)


def init(folder: StudyFolder) -> None:
    """Start a study. As written, it runs on the mock rig."""
    from robofish import study

    study.create(folder)
    print(f"Wrote {folder / study.FILE}. Edit it if you like, then run: robofish train {folder}")


def train(
    folder: StudyFolder, seed: Annotated[int | None, Option(min=0, help="In place of the study's seed.")] = None
) -> None:
    """Train a policy against each of the study's models that has none yet."""
    from robofish.study import Study
    from robofish.training import train_missing

    paths = train_missing(Study.open(folder), seed)
    print("\n".join(f"Wrote {path}" for path in paths) or "Every model has its policy; move one away to train it anew.")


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
