"""Simulate every model under every probe of some trials, and write the ranking."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evaluation.metrics import Scoring, Summary, summarise
from evaluation.ranking import Probe, rank_models
from evaluation.report import Report, write_report
from robofish.archive import Evidence, Group, doubts, gather
from robofish.jobs import run_jobs, seed_for
from robofish.lab.lists import note_decision
from robofish.lab.logbook import locked, recover
from robofish.names import MODELS, Candidate, find_models
from robofish.simulation import batches
from robofish.study import FILE, Study
from sim.fish.model import FishModel
from sim.trials import lead, replay, swim_in_pairs
from tracking.errors import InputError
from tracking.formats.given import Given
from tracking.storage import provenance, refuse_existing, staged
from tracking.tank import Tank
from tracking.track import RATE_HZ

MIN_REPEATS = 2  # the noise floor sets one simulation of each trial against the others


def rank(
    paths: Sequence[Path],
    out: Path,
    models: Sequence[str] | None = None,
    given: Given | None = None,
    species: str | None = None,
    individuals: bool = True,
    simulations: int = 200,
    window_s: float = 30.0,
    seed: int = 0,
    incomplete: bool = False,
    excluded: bool = False,
) -> Report:
    """`paths` are track files, folders of them, manifests or studies. The first study brings its models and scoring."""
    refuse_existing(out)
    studies = {path: Study.open(path) for path in paths if (path / FILE).is_file()}
    for study in studies.values():
        if any(study.trials.glob("*.journal")):
            with locked(study):
                recover(study)
        if not any(study.trials.glob("*.hdf5")):
            raise InputError(f"{study.folder} has no trials yet; run `robofish run {study.folder}` first")
    scoring, *others = {study.plan.scoring for study in studies.values()} or {Scoring()}
    if others:
        raise InputError("these studies have different `scoring` settings; make them equal, or rank one at a time")
    first = next(iter(studies.values()), None)
    individuals &= first is None or first.plan.individuals
    if first and models is None:
        candidates = find_models(first.plan.models, first.folder, individuals)
    else:
        candidates = find_models(models or list(MODELS), individuals=individuals)
    sources = [studies[path].trials if path in studies else path for path in paths]
    evidence = gather(sources, given or Given(), scoring, incomplete, excluded)

    probes = _probes(evidence, candidates, scoring, simulations, window_s, seed)
    sides = [[probe for probe in probes if (probe.loop == "offline") == offline] for offline in (False, True)]
    ranking, *offline = (
        rank_models(side, evidence.tank, scoring, np.random.default_rng(seed)) for side in sides if side
    )
    facts = provenance(
        seed=seed,
        window_s=window_s,
        models=[candidate.describe() for candidate in candidates],
        trials={name: trial.sha256 for name, trial in evidence.trials.items()},
    )
    warnings = doubts(candidates, evidence, species)
    report = Report(
        ranking, offline[0] if offline else None, evidence.tank, scoring, warnings, evidence.notes, facts, evidence.lone
    )
    for study in studies.values():
        if study.plan.trials.blind:
            note_decision(study, "unblind", "", f"the ranking in {out.name} names every trial's probe")
    with staged(out) as folder:
        folder.mkdir()
        write_report(folder, report)
    return report


def _probes(
    evidence: Evidence, candidates: list[Candidate], scoring: Scoring, simulations: int, window_s: float, seed: int
) -> list[Probe]:
    cells, jobs = [], []
    for group in evidence.groups:
        n, ticks = len(group.summaries), RATE_HZ * max(trial.seconds for trial in group.summaries)
        for candidate in candidates:
            for batch in batches(max(-(-simulations // n), MIN_REPEATS), n * ticks):
                cells.append((group.name, candidate.name))
                own_seed = seed_for(seed, *cells[-1], batch.start)
                jobs.append((candidate.model, group, evidence.tank, len(batch), window_s, scoring, own_seed))
    simulated: dict[tuple[str, str], list[Summary]] = {}
    for cell, summaries in zip(cells, run_jobs(_simulate, jobs, "Simulating each model"), strict=True):
        simulated.setdefault(cell, []).extend(summaries)
    return [
        Probe(
            group.name,
            group.summaries,
            {candidate.name: simulated[group.name, candidate.name] for candidate in candidates},
            group.loop,
            trained_on=group.policy.card.get("model", {}).get("name") if group.policy else None,
        )
        for group in evidence.groups
    ]


def _simulate(
    model: FishModel, group: Group, tank: Tank, repeats: int, window_s: float, scoring: Scoring, seed: int
) -> list[Summary]:
    rng = np.random.default_rng(seed)
    if group.policy:
        return [summarise(track, scoring) for track in lead(model, group.policy, group.conditions * repeats, rng)]
    if group.recordings:
        twins = zip(replay(model, group.recordings, repeats, window_s, rng), group.recordings * repeats, strict=True)
        return [summarise(track, scoring, real.valid.T) for track, real in twins]
    seconds = [trial.seconds for trial in group.summaries] * repeats
    return [summarise(track, scoring) for track in swim_in_pairs(model, tank, seconds, rng)]
