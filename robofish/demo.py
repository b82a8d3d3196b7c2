"""The whole loop on the mock rig: train, run trials against a hidden model, and see whether the ranking finds it."""

from collections.abc import Callable
from pathlib import Path

import yaml

from evaluation.report import Report
from robofish.comparison import Comparison
from robofish.jobs import cores, run_jobs
from robofish.lab.desk import Desk
from robofish.lab.logbook import Logbook, Slot
from robofish.lab.running import open_session
from robofish.names import MODELS, NEURAL, absolute, find_model, shipped
from robofish.study import FILE, Study, example
from robofish.training import train_missing
from sim.fish.contract import check
from tracking.errors import InputError
from tracking.storage import refuse_existing, staged

QUICK = {"models": ["follow", "zone"], "trials": {"per_probe": 5, "seconds": 40}, "training": {"steps": 200_000}}
FULL = {"models": list(MODELS), "trials": {"per_probe": 6, "seconds": 90}}


def demo(out: Path, hidden: str, quick: bool, retrain: bool, seed: int, say: Callable[[str], None]) -> Report:
    """Leaves an ordinary study in `out`, with its report. A hidden model of the user's joins the candidates."""
    plan = yaml.safe_load(example()) | (QUICK if quick else FULL) | {"seed": seed}
    if fault := check(find_model(hidden).model)["runs"] if hidden not in MODELS else None:
        raise InputError(fault)
    if hidden in MODELS and hidden not in plan["models"]:
        raise InputError(f"this demo compares {' and '.join(plan['models'])}; hide one of them, or leave --quick out")
    hidden = absolute(hidden)
    plan["models"] = list(dict.fromkeys([*plan["models"], hidden]))
    plan["rig"] |= {"mock": {"fish": hidden}, "video_px": 0}
    refuse_existing(out)
    out.mkdir(parents=True, exist_ok=True)
    (out / FILE).write_text(yaml.safe_dump(plan, sort_keys=False), encoding="utf-8")
    study = Study.open(out)

    ready = [] if retrain else [name for name in plan["models"] if name in NEURAL]
    for name in ready:
        with staged(study.policy_path(name)) as draft:
            draft.write_bytes((shipped(name) / "policy.safetensors").read_bytes())
    say(f"Training a policy against each of {', '.join(name for name in plan['models'] if name not in ready)}.")
    train_missing(study)
    slots = Logbook(study).pending()
    say(f"Running {len(slots)} trials on the mock rig, with {hidden} hidden as the fish.")
    rigs = min(cores(), 4)
    run_jobs(_run, [(study, slots[i::rigs]) for i in range(rigs)], "Mock rigs")
    say("Simulating every model under every policy, and ranking.")
    return Comparison(seed=seed).run([out], out / "report")


def _run(study: Study, slots: list[Slot]) -> None:
    with open_session(study, desk := Desk(attended=False)) as session:
        desk.start_up(session.rigging)
        for slot in slots:
            session.run(slot, slot.probe)
