"""Fit a model's declared parameters, and their spread between individuals, with CMA-ES."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from cmaes import CMA

from sim.fish.model import FishModel
from sim.fitting.corpus import Corpus
from sim.fitting.rehearsal import Rehearsal, episode_steps
from sim.fitting.yardstick import Yardstick, loss

GENERATIONS, POPULATION, FISH = 80, 16, 64
MAX_SPREAD = 0.35  # as a share of a parameter's range
_JOBS = 4  # per generation
RunJobs = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], list[Any]]


def checkpoints(
    model: FishModel, corpus: Corpus, effort: float, seed: int, advance: Callable[[float], None], run_jobs: RunJobs
) -> Iterator[FishModel]:
    """Models from along the search, for the caller to choose among. It starts at the parameters' defaults."""
    rng, steps = np.random.default_rng(seed), episode_steps(corpus)
    yardstick, generations = Yardstick(corpus, steps), max(round(effort * GENERATIONS), 1)
    places = [parameter.place(parameter.default) for parameter in model.parameters.values()]
    start = np.r_[places, [0.3] * len(_varying(model))].clip(0.02, 0.98)
    start = np.pad(start, (0, max(2 - len(start), 0)), constant_values=0.5)  # CMA-ES needs two dimensions
    bounds = np.tile([0.0, 1.0], (len(start), 1))
    optimiser, means = CMA(start, 0.15, bounds, seed=seed % 2**32, population_size=POPULATION), []
    for done in range(1, generations + 1):
        points = [optimiser.ask() for _ in range(POPULATION)]
        # A generation shares its episodes and its luck, so that only the parameters tell its members apart.
        shared = yardstick, Rehearsal.draw(corpus, model, FISH, steps, rng), int(rng.integers(2**63))
        jobs = [([_at(model, point) for point in part], *shared) for part in np.array_split(points, _JOBS)]
        optimiser.tell(list(zip(points, np.concatenate(run_jobs(_losses, jobs)), strict=True)))
        means.append(optimiser.mean.copy())
        advance(1 / generations)
        if done == generations or (done >= 0.75 * generations and done % 10 == 0):
            yield _at(model, np.mean(means[-max(done // 8, 1) :], axis=0))


def _varying(model: FishModel) -> list[str]:
    return list(model.spreads) if model.individuals else []


def _at(model: FishModel, point: np.ndarray) -> FishModel:
    """`point` holds each parameter's place, then the spreads."""
    model, places = copy.deepcopy(model), iter(point.tolist())
    model.values = {name: float(parameter.at(next(places))) for name, parameter in model.parameters.items()}
    model.spreads |= {name: MAX_SPREAD * min(max(next(places), 0), 1) for name in _varying(model)}
    return model


def _losses(models: list[FishModel], yardstick: Yardstick, rehearsal: Rehearsal, seed: int) -> list[float]:
    positions = (rehearsal.run(model, np.random.default_rng(seed))[0] for model in models)
    return [loss(yardstick.gaps(position, rehearsal.rows)) for position in positions]
