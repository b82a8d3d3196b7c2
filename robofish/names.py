"""From the names that users type to models and policies."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from sim.control.leader import Leader
from sim.control.policy import Policy, policy_from_bytes
from sim.fish.follow import Follow
from sim.fish.force import Force
from sim.fish.model import FishModel
from sim.fish.zone import Zone
from tracking.errors import InputError

MODELS: dict[str, type[FishModel]] = {"follow": Follow, "zone": Zone, "force": Force}
SCRIPTED = "scripted"
MAX_POLICY_BYTES = 50_000_000


class Candidate(NamedTuple):
    name: str
    model: FishModel

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "class": type(self.model).__name__, "parameters": self.model.values}


def find_model(name: str) -> Candidate:
    if name not in MODELS:
        raise InputError(f"there is no model {name!r}; expected one of {', '.join(MODELS)}")
    return Candidate(name, MODELS[name]())


def find_models(names: list[str] | tuple[str, ...]) -> list[Candidate]:
    candidates = [find_model(name) for name in names]
    if not candidates or len({candidate.name for candidate in candidates}) < len(candidates):
        raise InputError(f"found the models {', '.join(names) or '(none)'}; expected one or more, each named once")
    return candidates


def find_policy(name: str | Path) -> Policy:
    if name == SCRIPTED:
        return Leader()
    path = Path(name)
    if not path.is_file():
        raise InputError(f"there is no policy {str(name)!r}; expected {SCRIPTED!r} or a file from `robofish train`")
    if path.stat().st_size > MAX_POLICY_BYTES:
        raise InputError(f"{path} is too large to be a policy; the limit is {MAX_POLICY_BYTES:,} bytes")
    return policy_from_bytes(path.read_bytes(), str(path))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
