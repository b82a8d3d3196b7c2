"""The doctor's stored findings, in the study's `checks` folder."""

import hashlib
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from sim.control.setup import Response
from tracking.settings import Settings
from tracking.storage import provenance, read_json, write_json

if TYPE_CHECKING:
    from robofish.study import Study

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
    def save(cls, study: "Study", findings: list[Finding], response: Response | None, adopted: bool) -> None:
        facts = {"origin": study.plan.rig.origin, "rig_sha256": rig_digest(study), "provenance": provenance()}
        check = cls(findings=tuple(findings), response=response, adopted=adopted, **facts)
        write_json(study.folder / FOLDER / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.json", check.model_dump(mode="json"))


def read_checks(study: "Study") -> list[Check]:
    """Those of this kind of rig, mock or real; the newest first."""
    paths = sorted((study.folder / FOLDER).glob("*.json"), reverse=True)
    checks = (Check.parse(read_json(path, FORMAT), str(path)) for path in paths)
    return [check for check in checks if check.origin == study.plan.rig.origin]


def rig_digest(study: "Study") -> str:
    settings = study.plan.model_dump_json(include={"tank", "robot", "rig"}).encode()
    stored = (path.read_bytes() for path in sorted(study.calibrations.glob("*.json")))
    return hashlib.sha256(b"".join([settings, *stored])).hexdigest()
