"""Simulate every model under every probe of some trials, and rank them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from evaluation.cell import Probe
from evaluation.metrics import Scoring
from evaluation.ranking import Ranking, rank_models
from evaluation.report import Report, write_report
from robofish.archive import CONTROLLERS, RECORDED, Evidence, Group, Intake, doubts, gather
from robofish.cells import Task, simulate_cells
from robofish.cluster import on_cluster
from robofish.lab.lists import note_unblinding
from robofish.lab.logbook import locked, recover
from robofish.names import MODELS, Candidate, find_models
from robofish.plugins import search_beside
from robofish.study import FILE, Study
from tracking.errors import InputError
from tracking.formats.given import Given
from tracking.storage import provenance, refuse_existing, staged

MIN_REPEATS = 2  # the noise floor sets one simulation of each trial against the others
MAX_SIMULATIONS = 2000
_Paths = str | os.PathLike | Sequence[str | os.PathLike]


def rank(
    trials: _Paths,
    *,
    out: str | os.PathLike | None = None,
    models: Sequence[str] | None = None,
    simulations: int = 200,
    window_s: float = 30.0,
    controller: str | None = None,
    seed: int = 0,
    cluster: str | None = None,
) -> dict[str, Any]:
    """As `robofish rank`. Gives the contents of `ranking.json`, and the rows of the two tables as `gaps` and `trials`.

    `trials` are track files, folders, manifests or studies. With `out`, the report is written too.
    """
    paths = [Path(trials)] if isinstance(trials, str | os.PathLike) else [Path(path) for path in trials]
    names = [models] if isinstance(models, str) else models
    comparison = Comparison(names, Intake(Given(), controller=controller), None, True, simulations, window_s, seed)
    with on_cluster(cluster):
        report = comparison.run(paths, None if out is None else Path(out))
    return report.summary() | {"gaps": report.gap_rows(), "trials": report.trial_rows()}


@dataclass(frozen=True)
class Comparison:
    """One run of `robofish rank`."""

    models: Sequence[str] | None = None
    intake: Intake = field(default_factory=Intake)
    species: str | None = None
    individuals: bool = True
    simulations: int = 200
    window_s: float = 30.0
    seed: int = 0
    scoring: dict[str, float] = field(default_factory=dict)  # in place of the study's settings, or the defaults

    def __post_init__(self) -> None:
        if not 1 <= self.simulations <= MAX_SIMULATIONS or not (self.window_s == 0 or 1 <= self.window_s < np.inf):
            raise InputError(f"expected 1 to {MAX_SIMULATIONS} simulations, and a window of 1 s or more, or 0")
        if self.intake.controller not in (None, *CONTROLLERS):
            raise InputError(f"there is no controller {self.intake.controller!r}; expected {', '.join(CONTROLLERS)}")

    def run(self, paths: Sequence[Path], out: Path | None) -> Report:
        """The first study among the paths brings its models and scoring."""
        if out:
            refuse_existing(out)
        studies = {path: _with_trials(path) for path in paths if (path / FILE).is_file()}
        scoring, *others = {study.plan.scoring for study in studies.values()} or {Scoring()}
        if others:
            raise InputError("these studies have different `scoring` settings; make them equal, or rank one at a time")
        scoring = Scoring.parse(scoring.model_dump() | self.scoring, "the options")
        candidates = self._candidates(next(iter(studies.values()), None))
        evidence = gather(paths, self.intake, scoring)
        ranking, offline, replay = self._rankings(evidence, candidates, scoring)
        facts = provenance(
            seed=self.seed,
            window_s=self.window_s,
            controller=self.intake.controller,
            models=[candidate.describe() for candidate in candidates],
            trials={name: trial.source["sha256"] for name, trial in evidence.trials.items()},
            read_with={name: how for name, trial in evidence.trials.items() if (how := trial.source.get("read_with"))},
        )
        report = Report(
            ranking=ranking,
            offline=offline,
            replay=replay,
            tank=evidence.tank,
            scoring=scoring,
            warnings=doubts(candidates, evidence, self.species),
            notes=evidence.notes,
            provenance=facts,
            unranked=evidence.lone,
            left_out=evidence.left_out,
        )
        for folder in evidence.studies:
            try:
                note_unblinding(folder, "a ranking names every trial's probe")
            except OSError as error:
                report.notes.append(f"This ranking unblinds {folder.name}, but cannot log it ({error.strerror}).")
        if out:
            with staged(out) as folder:
                folder.mkdir()
                write_report(folder, report)
        return report

    def _candidates(self, study: Study | None) -> list[Candidate]:
        individuals = self.individuals and (study is None or study.plan.individuals)
        if study and not self.models:
            return find_models(study.plan.models, study.folder, individuals)
        if study:
            search_beside(study.folder)
        return find_models(self.models or list(MODELS), individuals=individuals)

    def _rankings(
        self, evidence: Evidence, candidates: list[Candidate], scoring: Scoring
    ) -> tuple[Ranking, Ranking | None, Ranking | None]:
        """The main one; that of pairs beside it; and where a controller was reconstructed, that by replay."""
        groups = evidence.groups
        replayed = [
            replace(group, policy=None, conditions=[], name=group.summaries[0].condition or RECORDED)
            for group in groups
            if group.policy and group.recordings
        ]
        tasks = [self._task(group, evidence) for group in groups + replayed]
        probes = [
            Probe(group.name, group.summaries, simulated, group.loop, group.trained_on)
            for group, simulated in zip(
                groups + replayed, simulate_cells(tasks, candidates, scoring, self.seed), strict=True
            )
        ]
        sides = [[p for p in probes[: len(groups)] if (p.loop == "offline") == offline] for offline in (False, True)]
        with_robot, offline, replay = (
            rank_models(side, evidence.tank, scoring, np.random.default_rng(self.seed)) if side else None
            for side in (*sides, probes[len(groups) :])
        )
        main = with_robot or offline
        assert main is not None
        return main, with_robot and offline, replay

    def _task(self, group: Group, evidence: Evidence) -> Task:
        seconds = [trial.seconds for trial in group.summaries]
        task = Task(group.name, evidence.tank, seconds, max(-(-self.simulations // len(seconds)), MIN_REPEATS))
        if group.policy:
            return replace(task, policy=group.policy, conditions=group.conditions, masks=group.masks)
        masks = [recording.valid.T for recording in group.recordings]
        return replace(task, recordings=group.recordings, masks=masks, window_s=self.window_s)


def _with_trials(folder: Path) -> Study:
    study = Study.open(folder)
    if any(study.trials.glob("*.journal")):
        with locked(study):
            recover(study)
    if not any(study.trials.glob("*.hdf5")):
        raise InputError(f"{study.folder} has no trials yet; run `robofish run {study.folder}` first")
    return study
