"""Simulate each model under each probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np

from evaluation.metrics import Scoring, Summary, summarise
from robofish import cache
from robofish.jobs import run_jobs, seed_for
from robofish.names import Candidate
from robofish.simulation import batches
from sim.control.policy import Policy
from sim.fish.model import FishModel
from sim.trials import Conditions, Recording, lead, replay, swim_in_pairs
from tracking.tank import Tank
from tracking.track import RATE_HZ


@dataclass(frozen=True)
class Task:
    """Trials to be repeated: under a policy, else behind recorded robots, else in pairs."""

    name: str
    tank: Tank
    seconds: Sequence[float]  # of each trial
    repeats: int
    policy: Policy | None = None
    conditions: Sequence[Conditions] = ()
    masks: Sequence[np.ndarray] = ()  # a simulation is measured only where its trial could be
    recordings: Sequence[Recording] = ()
    window_s: float = 0.0

    def run(self, model: FishModel, repeats: int, scoring: Scoring, rng: np.random.Generator) -> list[Summary]:
        if self.policy:
            tracks = lead(model, self.policy, [*self.conditions] * repeats, rng)
            masks: list[np.ndarray | None]
            masks = [_fitted(mask, one.ticks + 1) for mask, one in zip(self.masks, self.conditions, strict=False)]
            return [summarise(track, scoring, mask) for track, mask in zip(tracks, cycle(masks or [None]))]
        if self.recordings:
            tracks = replay(model, self.recordings, repeats, self.window_s, rng)
            twins = zip(tracks, [*self.recordings] * repeats, strict=True)
            return [summarise(track, scoring, real.valid.T) for track, real in twins]
        return [summarise(track, scoring) for track in swim_in_pairs(model, self.tank, [*self.seconds] * repeats, rng)]


def _fitted(mask: np.ndarray, ticks: int) -> np.ndarray:
    """A real rig's ticks keep time with its camera, so their count can differ by a few."""
    return mask[:, np.linspace(0, mask.shape[1] - 1, ticks).round().astype(int)]


def simulate_cells(
    tasks: Sequence[Task], candidates: Sequence[Candidate], scoring: Scoring, seed: int
) -> list[dict[str, Sequence[Summary]]]:
    """For each task, each model's trials. Those that have been simulated before come from the cache."""
    models, place = {candidate.name: cache.model_digest(candidate) for candidate in candidates}, cache.folder()
    results: list[dict[str, list[Summary]]] = [{name: [] for name in models} for _ in tasks]
    targets, jobs = [], []
    for task, result in zip(tasks, results, strict=True):
        inputs = cache.digest(vars(task) | {"policy": task.policy and task.policy.to_bytes()}, scoring)
        for candidate in candidates:
            for batch in batches(task.repeats, len(task.seconds) * max(task.seconds) * RATE_HZ):
                own_seed = seed_for(seed, task.name, candidate.name, batch.start)
                key = cache.digest(inputs, models[candidate.name], len(batch), own_seed)
                targets.append(result[candidate.name])
                jobs.append((place, key, task, candidate.model, len(batch), scoring, own_seed))
    for target, summaries in zip(targets, run_jobs(_simulate, jobs, "Simulating each model"), strict=True):
        target += summaries
    cache.prune(place)
    return [dict(result) for result in results]


def _simulate(
    place: Path | None, key: str, task: Task, model: FishModel, repeats: int, scoring: Scoring, seed: int
) -> list[Summary]:
    return cache.cached(place, key, lambda: task.run(model, repeats, scoring, np.random.default_rng(seed)))
