"""Score every model under every probe, and rank the models."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evaluation.gap import Level, Measure, Stack, stacks, wasserstein
from evaluation.metrics import FAMILIES, METRICS, Scoring, Summary
from evaluation.resampling import animal_weights, bootstrap, half_width, interval, pretend_studies, twin_weights
from tracking.errors import InputError
from tracking.tank import Tank

ROUNDS = 1000
FLOOR_ROUNDS = 200
MIN_ANIMALS = 2
# Open: each simulation follows its real trial's robot. Offline: pairs of fish, and no robot at all.
Loop = Literal["closed", "open", "offline"]


@dataclass(frozen=True, eq=False)
class Probe:
    """Whatever drove the robot, with the trials run under it."""

    name: str
    real: Sequence[Summary]
    simulated: dict[str, Sequence[Summary]]  # by model; simulation i repeats real trial i % len(real)
    loop: Loop = "closed"
    trained_on: str | None = None


@dataclass(frozen=True)
class Gap:
    """In the metric's own unit. `scale` is the real trials' standard deviation."""

    model: str
    probe: str
    metric: str
    level: Level
    gap: float
    low: float
    high: float
    floor: float
    scale: float


@dataclass(frozen=True)
class Standing:
    """A model's score in standard deviations of the real trials: lower is better."""

    model: str
    score: float
    low: float
    high: float
    p_best: float
    floor: float
    separated_from_best: bool
    by_probe: dict[str, float]
    by_family: dict[str, float]
    own_policy_score: float | None


@dataclass(frozen=True)
class Ranking:
    standings: list[Standing]  # best first
    probes: Sequence[Probe]
    gaps: list[Gap]
    notes: list[str]

    @property
    def winner(self) -> str | None:
        """The first model, if it can be separated from every other."""
        best, *rest = self.standings
        return best.model if rest and all(standing.separated_from_best for standing in rest) else None


class Cell:
    """One model under one probe. Weights run over the real trials, then the simulated ones."""

    def __init__(self, probe: Probe, model: str, tank: Tank, scoring: Scoring) -> None:
        self.probe, self.model = probe, model
        self.stacks = stacks([*probe.real, *probe.simulated[model]], tank, scoring)
        self.real = np.r_[np.ones(len(probe.real)), np.zeros(len(probe.simulated[model]))]

    def masses(self, measure: Measure) -> tuple[np.ndarray, np.ndarray]:
        return self.stacks[measure].mass(self.real), self.stacks[measure].mass(1 - self.real)

    def compare(
        self, measures: Iterable[Measure], animals: np.ndarray, rng: np.random.Generator
    ) -> Iterable[tuple[float, float, float, np.ndarray]]:
        """For each measure: W1, the Cramér distance, W1's floor, and W1 in each resample of the `animals`."""
        n, simulations = len(self.probe.real), len(self.probe.simulated[self.model])
        repeats = simulations // n
        again = (
            twin_weights(animals, repeats, rng) if self.probe.loop == "open" else bootstrap(simulations, ROUNDS, rng)
        )
        pretend = pretend_studies(n, repeats, FLOOR_ROUNDS, rng)
        before, after = ((0, 0), (n, 0)), ((0, 0), (0, simulations))
        ours = np.vstack([self.real, np.pad(pretend, before), np.pad(animals, after)])
        theirs = np.vstack([1 - self.real, np.pad(1 - pretend, before), np.pad(again, before)])
        for measure in measures:
            stack = self.stacks[measure]
            gap = wasserstein(stack.nodes, stack.nodes, *self.masses(measure))
            w1, cramer = stack.distances(stack.cdf(ours), stack.cdf(theirs))
            w1 = np.nan_to_num(w1, nan=gap)  # a resample may hold no trial that has this metric
            yield gap, cramer[0], w1[1 : 1 + FLOOR_ROUNDS].mean(), w1[1 + FLOOR_ROUNDS :]


def rank_models(probes: Sequence[Probe], tank: Tank, scoring: Scoring, rng: np.random.Generator) -> Ranking:
    models = list(probes[0].simulated)
    if any(len({trial.animal for trial in probe.real}) < MIN_ANIMALS for probe in probes):
        raise InputError(f"every probe needs trials of {MIN_ANIMALS} or more animals")
    everything = [trial for probe in probes for trial in probe.real]
    scales = spreads(stacks(everything, tank, scoring), tank, scoring)
    animals, degrees = animal_weights([[trial.animal for trial in probe.real] for probe in probes], ROUNDS, rng)
    gaps, notes = [], _missing_from_trials(scales)
    # Scores by model, probe and family. The last axis holds W1, Cramér, the floor, and then W1 in each resample.
    scores = np.zeros((len(models), len(probes), len(FAMILIES), 3 + ROUNDS))
    supplied = np.zeros((len(probes), len(FAMILIES)), bool)
    for p, probe in enumerate(probes):
        cells = [Cell(probe, model, tank, scoring) for model in models]
        measures = [m for m in scales if all(np.isfinite(cell.masses(m)).all() for cell in cells)]
        if lacking := _labels(set(scales) - set(measures)):
            notes.append(f"Under {probe.name}, {lacking} is dropped for every model: a side has no value for it.")
        shares = family_shares(measures)
        supplied[p] = shares.any(axis=1)
        for m, cell in enumerate(cells):
            results = cell.compare(measures, animals[p], rng)
            for measure, share, (gap, cramer, floor, resamples) in zip(measures, shares.T, results, strict=True):
                bounds = interval(gap, resamples, degrees)
                gaps.append(Gap(cell.model, probe.name, *measure, gap, *bounds, floor, scales[measure]))
                scores[m, p] += np.outer(share, np.r_[gap, cramer, floor, resamples] / scales[measure])
    if not supplied.any(axis=1).all():
        raise InputError("these trials supply no metric; check that the fish was tracked")
    return Ranking(_standings(scores, supplied, models, probes, degrees), probes, gaps, notes)


def spreads(measures: dict[Measure, Stack], tank: Tank, scoring: Scoring) -> dict[Measure, float]:
    """The standard deviation over all trials of each measure that they supply, or the least that counts in its unit.

    Without that least value, fish that all reach no goal would make any other goal rate infinitely wrong.
    """
    least = {"1/min": 0.5, "s": 1.0, "cm": min(tank.size_cm) / 100, "cm/s": scoring.moving_cm_s / 2}
    masses = {measure: (stack.nodes, stack.mass(np.ones(len(stack.counts)))) for measure, stack in measures.items()}
    return {
        measure: max(float(np.sqrt(mass @ (nodes - mass @ nodes) ** 2)), least.get(METRICS[measure.metric].unit, 0.05))
        for measure, (nodes, mass) in masses.items()
        if np.isfinite(mass).all()
    }


def family_shares(measures: Sequence[Measure]) -> np.ndarray:
    """(families, measures): a family's score is the mean of its measures."""
    member = np.array([[METRICS[m.metric].family == family for m in measures] for family in FAMILIES], float)
    return member / member.sum(axis=1, keepdims=True).clip(1)


def _standings(
    scores: np.ndarray, supplied: np.ndarray, models: list[str], probes: Sequence[Probe], degrees: int
) -> list[Standing]:
    by_probe = scores.sum(axis=2) / supplied.sum(axis=1)[:, None]
    by_family = scores[..., 0].sum(axis=1) / supplied.sum(axis=0).clip(1)
    overall = by_probe.mean(axis=1)
    (score, cramer, floor), resamples = overall[:, :3].T, overall[:, 3:]
    best, first = score.argmin(), resamples == resamples.min(axis=0)
    # W1 alone favours a model with too little spread when fish are few, so the Cramér distance must agree.
    separated = (score - score[best] > half_width(resamples - resamples[best], degrees)) & (cramer > cramer[best])
    standings = []
    for m in score.argsort(kind="stable"):
        own = [by_probe[m, p, 0] for p, probe in enumerate(probes) if probe.trained_on == models[m]]
        standings.append(
            Standing(
                models[m],
                float(score[m]),
                *interval(float(score[m]), resamples[m], degrees),
                p_best=float((first[m] / first.sum(axis=0)).mean()),
                floor=float(floor[m]),
                separated_from_best=bool(separated[m]),
                by_probe={probe.name: float(by_probe[m, p, 0]) for p, probe in enumerate(probes)},
                by_family={name: float(by_family[m, f]) for f, name in enumerate(FAMILIES) if supplied[:, f].any()},
                own_policy_score=float(np.mean(own)) if own else None,
            )
        )
    return standings


def _missing_from_trials(scales: dict[Measure, float]) -> list[str]:
    families = {METRICS[measure.metric].family for measure in scales}
    notes = [
        f"The family “{family}” is dropped for every model: these trials "
        + ("have no goals." if family == "goal reaching" else "cannot supply it.")
        for family in FAMILIES
        if family not in families
    ]
    missing = {name for name in METRICS if METRICS[name].family in families} - {measure.metric for measure in scales}
    return notes + [
        f"{METRICS[name].label} is dropped for every model: the trials lack it." for name in sorted(missing)
    ]


def _labels(measures: Iterable[Measure]) -> str:
    return " and ".join(sorted({METRICS[measure.metric].label.lower() for measure in measures}))
