"""The doctor's stored findings, in the study's `checks` folder."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sim.control.setup import Response
from tracking.settings import Settings
from tracking.storage import provenance, read_json, write_json

if TYPE_CHECKING:
    from robofish.study import Plan

FORMAT = 1
FOLDER = "checks"


class Finding(Settings):
    name: str
    passed: bool
    text: str


class Check(Settings):
    format: int = FORMAT
    origin: str
    rig_sha256: str
    findings: tuple[Finding, ...]
    response: Response | None
    adopted: bool  # as the study's response. Not once there are trials, since all must run the same controller
    provenance: dict[str, Any] = {}

    @classmethod
    def now(cls, plan: "Plan", findings: list[Finding], response: Response | None, adopted: bool) -> Self:
        facts = {"origin": plan.rig.origin, "rig_sha256": rig_digest(plan), "provenance": provenance()}
        return cls(findings=tuple(findings), response=response, adopted=adopted, **facts)

    def save(self, study: Path) -> None:
        write_json(study / FOLDER / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.json", self.model_dump(mode="json"))


def read_checks(study: Path, plan: "Plan") -> list[Check]:
    """Those of this kind of rig, mock or real; the newest first."""
    paths = sorted((study / FOLDER).glob("*.json"), reverse=True)
    checks = (Check.parse(read_json(path, FORMAT), str(path)) for path in paths)
    return [check for check in checks if check.origin == plan.rig.origin]


def rig_digest(plan: "Plan") -> str:
    return hashlib.sha256(plan.model_dump_json(include={"tank", "robot", "rig"}).encode()).hexdigest()
