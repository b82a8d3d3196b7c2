"""Simulate trials and save them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from robofish.jobs import run_jobs, seed_for
from robofish.names import Candidate, find_model, find_policy
from sim.control.controls import NoLure
from sim.control.setup import Setup
from sim.fish.model import FishModel
from sim.fish.shoal import check_declarations
from sim.trials import Recording, fresh_conditions, lead, replay, swim_in_pairs
from tracking.errors import InputError
from tracking.formats import write_track
from tracking.motion import resample
from tracking.storage import provenance, staged
from tracking.tank import Tank
from tracking.track import RATE_HZ, Track

if TYPE_CHECKING:
    import gymnasium

BATCH_TICKS = 4_000_000  # of all tanks in a batch together: about 100 MB
DEFAULT_TANK = "100x100"


def make_env(model: str | FishModel = "zone", *, study: str | Path | None = None) -> "gymnasium.Env":
    """The task of leading `model` from goal to goal, with a study's tank, robot and goals, or the default ones."""
    from robofish.study import Study
    from sim.env import LeadEnv

    setup = Study.open(Path(study)).plan.setup if study else Setup.default(DEFAULT_TANK)
    fish = find_model(model).model if isinstance(model, str) else model
    check_declarations(fish)
    return LeadEnv(fish, setup)


def batches(count: int, ticks_each: float) -> list[range]:
    """Split `count` simulations so that each part fits in memory. The split does not depend on the machine."""
    size = max(int(BATCH_TICKS / ticks_each), 1)
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def simulate_policy(
    candidate: Candidate, policy_name: str, tank: Tank | None, trials: int, seconds: float, seed: int, out: Path
) -> int:
    policy = find_policy(policy_name)
    if isinstance(policy, NoLure):
        raise InputError("every model needs a partner, so no-lure cannot be simulated; try still")
    if "setup" in policy.card:
        setup = Setup.parse(policy.card["setup"], policy_name)
        if tank and tank != setup.tank:
            raise InputError(f"{policy_name} was trained for the tank {setup.tank}, not {tank}; leave --tank out")
    else:
        setup = Setup.default(tank or DEFAULT_TANK)

    def simulate(n: int, rng: np.random.Generator) -> Iterable[Track]:
        return lead(candidate.model, policy, fresh_conditions(setup, n, seconds, rng, policy.start_cm), rng)

    return _save(simulate, {"trial": {}}, trials, seconds * RATE_HZ, candidate, seed, out)


def simulate_pairs(candidate: Candidate, tank: Tank | None, trials: int, seconds: float, seed: int, out: Path) -> int:
    def simulate(n: int, rng: np.random.Generator) -> Iterable[Track]:
        return swim_in_pairs(candidate.model, tank or Tank.parse(DEFAULT_TANK), [seconds] * n, rng)

    return _save(simulate, {"pair": {}}, trials, seconds * RATE_HZ, candidate, seed, out)


def simulate_replays(
    candidate: Candidate, tracks: Sequence[Track], trials: int, window_s: float, seed: int, out: Path
) -> int:
    recordings = [Recording.of(track, resample(track)) for track in tracks]
    one_tank(tracks)
    sources = {track.name: {"replayed": track.info["source"], "window_s": window_s} for track in tracks}

    def simulate(n: int, rng: np.random.Generator) -> Iterable[Track]:
        return replay(candidate.model, recordings, n, window_s, rng)

    ticks = len(recordings) * max(len(recording.poses) for recording in recordings)
    return _save(simulate, sources, trials, ticks, candidate, seed, out)


def one_tank(tracks: Sequence[Track]) -> Tank:
    tanks = {track.tank: track.name for track in tracks}
    if len(tanks) > 1:
        found = ", ".join(f"{tank} ({name})" for tank, name in tanks.items())
        raise InputError(f"these trials are from different tanks: {found}; take one tank at a time")
    assert tracks[0].tank is not None
    return tracks[0].tank


def _save(
    simulate: Callable[[int, np.random.Generator], Iterable[Track]],
    sources: dict[str, dict[str, Any]],
    trials: int,
    ticks: float,
    candidate: Candidate,
    seed: int,
    out: Path,
) -> int:
    """`simulate(n, rng)` gives one track for each source, n times over."""

    def save_batch(batch: range, folder: Path) -> None:
        tracks = simulate(len(batch), np.random.default_rng(seed_for(seed, batch.start)))
        for (number, name), track in zip(((i + 1, name) for i in batch for name in sources), tracks, strict=True):
            track.info |= provenance(model=candidate.describe(), seed=seed, **sources[name])
            write_track(track, folder / f"{name}-{number:0{max(len(str(trials)), 3)}}.hdf5")

    with staged(out) as folder:
        folder.mkdir()
        run_jobs(save_batch, [(batch, folder) for batch in batches(trials, ticks)], "Simulating")
    return trials * len(sources)
