"""Train a study's policies."""

from pathlib import Path

from robofish.jobs import run_jobs, seed_for
from robofish.names import Candidate
from robofish.study import Study
from sim.control.setup import Setup
from tracking.storage import staged


def train_missing(study: Study, seed: int | None = None) -> list[Path]:
    """Train against each model that has no policy yet. Returns the new files."""
    plan = study.plan
    _ = study.hidden  # a mistake is better found before the wait
    for name in plan.models:
        if study.policy_path(name).exists():
            study.policy(name)
    jobs = [
        (
            study.setup,
            candidate,
            plan.training.steps,
            seed_for(plan.seed if seed is None else seed, candidate.name),
            path,
        )
        for candidate in study.candidates()
        if not (path := study.policy_path(candidate.name)).exists()
    ]
    return run_jobs(_train, jobs, "Training policies")


def _train(setup: Setup, candidate: Candidate, steps: int, seed: int, path: Path) -> Path:
    from sim.train import train

    policy = train(setup, candidate.model, steps, seed, {"name": candidate.name, "model": candidate.describe()})
    with staged(path) as draft:
        draft.write_bytes(policy.to_bytes())
    return path
