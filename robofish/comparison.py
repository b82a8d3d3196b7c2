"""Simulate every model under every probe of some trials, and write the ranking."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evaluation.metrics import Scoring, Summary, summarise
from evaluation.ranking import Probe, Ranking, rank_models
from evaluation.report import write_report
from robofish.archive import Group, gather
from robofish.jobs import run_jobs, seed_for
from robofish.names import MODELS, find_models
from robofish.simulation import batches
from robofish.study import FILE, Study
from sim.fish.model import FishModel
from sim.trials import lead, replay
from tracking.errors import InputError
from tracking.storage import provenance, refuse_existing, staged
from tracking.tank import Tank

MIN_REPEATS = 2  # the noise floor sets one simulation of each trial against the others


def rank(
    paths: Sequence[Path],
    out: Path,
    models: Sequence[str] | None = None,
    tank: Tank | None = None,
    simulations: int = 200,
    window_s: float = 30.0,
    seed: int = 0,
) -> tuple[Ranking, list[Probe]]:
    """`paths` are track files, folders of them, or studies. A study brings its own models and scoring."""
    refuse_existing(out)
    studies = {path: Study.open(path) for path in paths if (path / FILE).is_file()}
    for study in studies.values():
        if not any(study.trials.glob("*.hdf5")):
            raise InputError(f"{study.folder} has no trials yet; run `robofish run {study.folder}` first")
    scoring, *others = {study.plan.scoring for study in studies.values()} or {Scoring()}
    if others:
        raise InputError("these studies have different `scoring` settings; make them equal, or rank one at a time")
    if models is None:
        models = list(dict.fromkeys(name for study in studies.values() for name in study.plan.models) or MODELS)
    candidates = find_models(tuple(models))
    evidence = gather([studies[path].trials if path in studies else path for path in paths], tank, scoring)

    cells, jobs = [], []
    for group in evidence.groups:
        n = len(group.summaries)
        ticks = max([trial.ticks for trial in group.conditions] + [len(trial.poses) for trial in group.recordings])
        for name, model in candidates:
            for batch in batches(max(-(-simulations // n), MIN_REPEATS), n * ticks):
                cells.append((group.name, name))
                jobs.append((model, group, len(batch), window_s, scoring, seed_for(seed, *cells[-1], batch.start)))
    simulated: dict[tuple[str, str], list[Summary]] = {}
    for cell, summaries in zip(cells, run_jobs(_simulate, jobs, "Simulating each model"), strict=True):
        simulated.setdefault(cell, []).extend(summaries)

    probes = [
        Probe(
            group.name,
            group.summaries,
            {name: simulated[group.name, name] for name, _ in candidates},
            replayed=group.policy is None,
            trained_on=group.policy.card.get("model", {}).get("name") if group.policy else None,
        )
        for group in evidence.groups
    ]
    ranking = rank_models(probes, evidence.tank, scoring, np.random.default_rng(seed))
    ranking = replace(ranking, notes=evidence.notes + ranking.notes)
    described = [candidate.describe() for candidate in candidates]
    facts = provenance(seed=seed, window_s=window_s, models=described, trials=evidence.files)
    with staged(out) as folder:
        folder.mkdir()
        write_report(folder, ranking, probes, evidence.tank, scoring, facts)
    return ranking, probes


def _simulate(
    model: FishModel, group: Group, repeats: int, window_s: float, scoring: Scoring, seed: int
) -> list[Summary]:
    rng = np.random.default_rng(seed)
    if group.policy:
        return [summarise(track, scoring) for track in lead(model, group.policy, group.conditions * repeats, rng)]
    tracks = replay(model, group.recordings, repeats, window_s, rng)
    return [
        summarise(track, scoring, real.valid.T) for track, real in zip(tracks, group.recordings * repeats, strict=True)
    ]
