"""A study: a folder with `study.yaml`, its policies and its trials."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from evaluation.metrics import Scoring
from hardware.mock.world import Filming
from robofish.jobs import seed_for
from robofish.names import SCRIPTED, Candidate, find_model, find_models, find_policy, slug
from robofish.yaml_file import read_yaml
from sim.control.policy import Policy
from sim.control.setup import Setup
from tracking.errors import InputError
from tracking.settings import Settings
from tracking.storage import staged

FILE = "study.yaml"
MAX_TRIAL_S = 7200


class Trials(Settings):
    per_probe: int = Field(ge=1, le=1000)
    seconds: float = Field(ge=1, le=MAX_TRIAL_S)
    scripted: bool = False


class Training(Settings):
    steps: int = Field(800_000, ge=1, le=10**9)


class Mock(Filming):
    fish: str


class RigPlan(Settings):
    mock: Mock


class Plan(Setup):
    """The contents of `study.yaml`."""

    format: Literal[1]
    seed: int = Field(ge=0)
    models: tuple[str, ...] = Field(min_length=1)
    individuals: bool = True
    species: str | None = None
    trials: Trials
    training: Training = Training()
    scoring: Scoring = Scoring()
    rig: RigPlan

    @property
    def setup(self) -> Setup:
        return Setup(tank=self.tank, robot=self.robot, task=self.task)


class Slot(NamedTuple):
    number: int
    probe: str


@dataclass(frozen=True)
class Study:
    folder: Path
    plan: Plan

    @classmethod
    def open(cls, folder: Path) -> Self:
        path = folder / FILE
        if not path.is_file():
            raise InputError(f"{folder} has no {FILE}; make a study with `robofish init`")
        return cls(folder, Plan.parse(read_yaml(path), str(path)))

    def candidates(self) -> list[Candidate]:
        return find_models(self.plan.models, self.folder, self.plan.individuals)

    def hidden(self) -> Candidate:
        return find_model(self.plan.rig.mock.fish, self.folder, self.plan.individuals)

    def policy_path(self, model: str) -> Path:
        return self.folder / "policies" / f"{slug(model)}.safetensors"

    def policy(self, probe: str) -> Policy:
        if probe == SCRIPTED:
            return find_policy(SCRIPTED)
        path = self.policy_path(probe)
        if not path.exists():
            raise InputError(f"there is no policy for {probe} yet; run `robofish train {self.folder}` first")
        policy = find_policy(path)
        trained, now = _flat(Setup.parse(policy.card.get("setup"), str(path))), _flat(self.plan.setup)
        if changes := [f"{key} was {trained[key]} and is {now[key]}" for key in now if trained[key] != now[key]]:
            raise InputError(f"since {path} was trained, {', '.join(changes)}; move the file away and train again")
        return policy

    def schedule(self) -> list[Slot]:
        """Blocks that hold each probe once, in a seeded order. More trials per probe only add blocks."""
        probes = [*self.plan.models] + [SCRIPTED] * self.plan.trials.scripted
        order = [
            probes[i]
            for block in range(self.plan.trials.per_probe)
            for i in np.random.default_rng(seed_for(self.plan.seed, "block", block)).permutation(len(probes))
        ]
        return [Slot(number, probe) for number, probe in enumerate(order, 1)]

    @property
    def trials(self) -> Path:
        return self.folder / "trials"


def _flat(setup: Setup) -> dict[str, Any]:
    """All that a policy is trained for. The response is left out: training covers a range of them."""
    parts = setup.model_dump(exclude={"robot": {"response"}})
    return {"tank": parts.pop("tank")} | {
        f"{part}.{key}": value for part in parts for key, value in parts[part].items()
    }


def example() -> str:
    return files("robofish").joinpath(FILE).read_text(encoding="utf-8")


def create(folder: Path) -> None:
    with staged(folder / FILE) as draft:
        draft.write_text(example(), encoding="utf-8")
