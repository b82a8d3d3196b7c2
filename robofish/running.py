"""Run a study's trials in the order of its schedule."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from hardware.journal import Journal, read_journal
from hardware.mock.optics import true_calibration
from robofish.jobs import seed_for
from robofish.mock_rig import mock_rig
from robofish.names import digest
from robofish.study import FILE, Slot, Study
from sim.simulator import Starts
from tracking.errors import InputError
from tracking.formats import read_track, write_track
from tracking.storage import provenance, sha256
from tracking.track import Track


@contextmanager
def locked(study: Study) -> Iterator[None]:
    """A second `run` would take the first one's open journal for a killed trial."""
    try:
        with FileLock(study.folder / ".run.lock", timeout=0):
            yield
    except Timeout:
        raise InputError(f"trials of {study.folder} are being run already; wait for that to end") from None


def pending(study: Study) -> list[Slot]:
    """The slots without a complete trial. First turns the journals of killed trials into tracks."""
    for journal in sorted(study.trials.glob("*.journal")):
        _convert(journal)
    left = []
    for slot in study.schedule():
        if not (path := _path(study, slot)).exists():
            left.append(slot)
            continue
        track = read_track(path)
        ran = track.condition, track.info.get("mock", {}).get("fish", {}).get("name")
        if ran != (slot.probe, study.plan.rig.mock.fish):
            raise InputError(
                f"{path} ran the probe {ran[0]} with the fish {ran[1]}, but {FILE} now asks for {slot.probe} with "
                f"{study.plan.rig.mock.fish}. Undo the change to seed, models, scripted or fish, or start a new study"
            )
    return left


def run_slots(
    study: Study,
    slots: Sequence[Slot],
    seconds: float,
    realtime: bool = False,
    ready: Callable[[Slot], None] = lambda slot: None,
) -> Iterator[Track]:
    """`ready` is called before each fish goes in, and may wait for the operator."""
    plan, mock = study.plan, study.plan.rig.mock
    setup, hidden = plan.setup, study.hidden()
    policies = {probe: study.policy(probe) for probe in {slot.probe for slot in slots}}
    starts = Starts(setup)
    with mock_rig(setup, hidden.model, mock, realtime) as (rig, controls):
        study.trials.mkdir(exist_ok=True)
        for slot in slots:
            # After a failed attempt the fish is no longer naive, so the slot gets another.
            attempt = 1 + len(list(study.trials.glob(f"{_path(study, slot).stem}-incomplete*.hdf5")))
            rng = np.random.default_rng(seed_for(plan.seed, "trial", slot.number, attempt))
            (robot, fish), (fish_seed, goal_seed) = starts.draw(1, rng)[0], rng.integers(2**63, size=2).tolist()
            rig.perform(rig.gantry.move_to(robot, setup.robot.max_speed_cm_s))
            ready(slot)
            policy, path = policies[slot.probe], _path(study, slot).with_suffix(".journal")
            info = provenance(
                started=datetime.now().astimezone().isoformat(timespec="seconds"),
                seed=plan.seed,
                species=plan.species,
                slot=slot.number,
                attempt=attempt,
                goal_seed=goal_seed,
                study_sha256=sha256(study.folder / FILE),
                policy_sha256=digest(policy.to_bytes()),
                calibration=true_calibration(setup.tank, mock.pixels).describe(),
                mock={"fish": hidden.describe(), "realtime": realtime},
            )
            try:
                with Journal(path) as journal:
                    journal.begin(setup, policy.to_bytes(), "mock", f"mock-{fish_seed % 16**8:08x}", slot.probe, info)
                    controls.put_fish(fish.tolist(), fish_seed)
                    rig.run_trial(policy, seconds, goal_seed, journal)
                    controls.put_fish(None)
            finally:
                track = _convert(path)
            assert track is not None
            yield track


def _path(study: Study, slot: Slot) -> Path:
    return study.trials / f"trial-{slot.number:03}.hdf5"


def _convert(journal: Path) -> Track | None:
    track = read_journal(journal)
    if track:
        if not track.complete:
            track.name += f"-incomplete-{track.info['attempt']}"
        path = journal.with_name(f"{track.name}.hdf5")
        if not path.exists():  # else we were killed just before removing the journal
            write_track(track, path)
    journal.unlink()
    return track
