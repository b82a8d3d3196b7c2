"""Fit a model to recordings, choose its checkpoint on held-out animals, and write its card."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from evaluation.metrics import Scoring
from robofish import __version__
from robofish.jobs import progress, run_jobs, seed_for
from robofish.names import NEURAL, unfitted
from robofish.simulation import one_tank
from sim.fish.card import Card, Source, save
from sim.fish.model import FishModel
from sim.fitting import search
from sim.fitting.corpus import Corpus, split
from sim.fitting.rehearsal import Rehearsal, episode_steps
from sim.fitting.yardstick import Term, Yardstick, by_arena, loss
from tracking.errors import InputError
from tracking.formats import read_track, track_files
from tracking.storage import refuse_existing, staged
from tracking.tank import Tank
from tracking.track import Track

JUDGED_FISH = 256  # in each arena


def fit(
    kind: str,
    paths: Sequence[Path],
    out: Path,
    *,
    tank: Tank | None = None,
    species: str | None = None,
    credit: str | None = None,
    individuals: bool = True,
    effort: float = 1.0,
    seed: int = 0,
) -> Card:
    refuse_existing(out)
    model = None if kind in NEURAL else unfitted(kind)
    if model and not model.parameters:
        raise InputError(f"{kind} declares no parameters, so there is nothing to fit")
    read = (read_track(path, tank=tank) for path in track_files(paths))
    tracks = list({track.fingerprint(): track for track in read}.values())  # a copy must not be held out
    one_tank(tracks)
    training, held_out = split(tracks, np.random.default_rng(seed_for(seed, "split")))
    scoring = Scoring()
    corpus, unseen = Corpus.of(training, scoring), Corpus.of(held_out, scoring)

    with progress() as bar:
        task = bar.add_task(f"Fitting {kind}", total=100)
        checkpoints = _checkpoints(
            model, corpus, individuals, effort, seed, lambda share: bar.advance(task, 100 * share)
        )
        judged = [(checkpoint, _judge(checkpoint, unseen, seed)) for checkpoint in checkpoints]
    best, gaps = min(judged, key=lambda pair: loss(pair[1]))

    named = {track.info.get("species") for track in tracks}
    card = Card(
        model=kind,
        robofish_version=__version__,
        credit=credit,
        species=species or (named.pop() if len(named) == 1 else None),
        tank=corpus.tank,
        seed=seed,
        settings={"effort": effort, "individuals": individuals, "scoring": scoring.model_dump()},
        parameters=best.values,
        spreads=best.spreads,
        figures={"training": _rounded(_judge(best, corpus, seed)), "held out": _rounded(gaps)},
        recordings=[_source(track, "held out" if track in held_out else "training") for track in tracks],
    )
    with staged(out) as folder:
        save(folder, card, best.weights if kind in NEURAL else {})  # type: ignore[attr-defined]
    return card


def _checkpoints(
    model: FishModel | None,
    corpus: Corpus,
    individuals: bool,
    effort: float,
    seed: int,
    advance: Callable[[float], None],
) -> Iterable[FishModel]:
    if model is None:
        from sim.fitting import network

        return network.checkpoints(corpus, individuals, effort, seed_for(seed, "fit"), advance)
    model.individuals = individuals
    return search.checkpoints(model, corpus, effort, seed_for(seed, "fit"), advance, run_jobs)


def _judge(model: FishModel, corpus: Corpus, seed: int) -> dict[Term, float]:
    rng, steps = np.random.default_rng(seed_for(seed, "judge")), episode_steps(corpus)
    rehearsal = Rehearsal.draw(corpus, model, JUDGED_FISH, steps, rng)
    return Yardstick.of(corpus, steps).gaps(rehearsal.run(model, rng)[0], rehearsal.rows)


def _rounded(gaps: dict[Term, float]) -> dict[str, float]:
    return {arena: round(gap, 3) for arena, gap in by_arena(gaps).items()}


def _source(track: Track, part: Literal["training", "held out"]) -> Source:
    animals = [agent.animal for agent in track.agents if agent.animal]
    return Source(**track.info["source"], fingerprint=track.fingerprint(), animals=animals, part=part)
