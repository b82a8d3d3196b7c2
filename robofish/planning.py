"""`robofish power`: how many fish a study needs, found before any is used."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evaluation.cell import Probe
from evaluation.power import Bank, Power, power
from evaluation.power_curve import plot_power
from evaluation.ranking import rank_models
from robofish.cells import Task, simulate_cells
from robofish.jobs import run_jobs, seed_for
from robofish.study import Study
from sim.control.controls import NoLure
from sim.trials import fresh_conditions
from tracking.errors import InputError
from tracking.storage import provenance, refuse_existing, staged, write_json

COUNTS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50)
PLANTED, SIMULATED, STUDIES = 400, 200, 400
WINNER_STUDIES, WINNER_ROUNDS = 20, 200


def banks(study: Study, planted: int, simulated: int, seed: int) -> list[Bank]:
    """Each model's trials under each of the study's probes, as the study would run them."""
    plan, tasks = study.plan, []
    for probe in study.probes:
        if isinstance(policy := study.policy(probe), NoLure):
            continue
        rng = np.random.default_rng(seed_for(seed, "starts", probe))
        trials = fresh_conditions(study.setup, planted + simulated, plan.trials.seconds, rng)
        if (start := next((xy for xy in (policy.start_cm, plan.phases.park_cm) if xy is not None), None)) is not None:
            trials = [one.model_copy(update={"start": ((*map(float, start), 0.0), one.start[1])}) for one in trials]
        parts = [trials[i : i + 200] for i in range(0, len(trials), 200)]
        tasks += [
            Task(f"{probe} {i}", plan.tank, [plan.trials.seconds] * len(p), 1, policy, p) for i, p in enumerate(parts)
        ]
    cells, result = simulate_cells(tasks, study.candidates(), plan.scoring, seed), []
    for probe in dict.fromkeys(task.name.rpartition(" ")[0] for task in tasks):
        own = [cell for task, cell in zip(tasks, cells, strict=True) if task.name.rpartition(" ")[0] == probe]
        every = {model: [trial for cell in own for trial in cell[model]] for model in plan.models}
        result.append(Bank(probe, *({m: t[part] for m, t in every.items()} for part in np.s_[:planted, planted:])))
    return result


def planted_probes(banks: Sequence[Bank], truth: str, fish: int, rng: np.random.Generator) -> list[Probe]:
    """A study in which `truth` was the fish."""
    probes = []
    for bank in banks:
        drawn = rng.choice(len(bank.planted[truth]), fish, replace=fish > len(bank.planted[truth]))
        real = [replace(bank.planted[truth][i], animal=f"{bank.name} {n}") for n, i in enumerate(drawn)]
        repeats = max(min(map(len, bank.simulated.values())) // fish, 1)
        probes.append(Probe(bank.name, real, {m: t[: repeats * fish] for m, t in bank.simulated.items()}))
    return probes


def plan_power(study: Study, share: float, seed: int, out: Path) -> list[str]:
    """Gives the lines of its report."""
    refuse_existing(out)
    plan, rng = study.plan, np.random.default_rng(seed)
    if len(plan.models) < 2:
        raise InputError("there is only one model, so there is nothing to tell apart; list two or more")
    own = min(max(plan.trials.per_probe, COUNTS[0]), SIMULATED // 2)
    found = banks(study, PLANTED, SIMULATED, seed)
    curve = power(found, plan.tank, plan.scoring, sorted({*COUNTS, own}), STUDIES, rng)
    jobs = [(study, [planted_probes(found, m, own, rng) for _ in range(WINNER_STUDIES)], m, seed) for m in plan.models]
    winners = dict(zip(plan.models, run_jobs(_declared, jobs, "Ranking planted studies"), strict=True))
    needed = curve.needed(share)
    facts = {
        "format": 1,
        "share": share,
        "fish_per_probe": needed,
        "fish": needed and needed * len(found),
        "probes": [bank.name for bank in found],
        "counts": curve.counts,
        "first": dict(zip(curve.models, curve.first.tolist(), strict=True)),
        "planned": {"fish_per_probe": own, "declared_winner": winners},
        "provenance": provenance(seed=seed, models=[one.describe() for one in study.candidates()]),
    }
    with staged(out) as folder:
        write_json(folder / "power.json", facts)
        plot_power(folder / "power.svg", curve, share)
    return [*_lines(curve, share, own, winners, len(found)), f"Wrote {out / 'power.svg'} and power.json"]


def _declared(study: Study, studies: list[list[Probe]], truth: str, seed: int) -> float:
    plan, rng = study.plan, np.random.default_rng(seed_for(seed, truth))
    rankings = (rank_models(probes, plan.tank, plan.scoring, rng, WINNER_ROUNDS) for probes in studies)
    return float(np.mean([ranking.winner == truth for ranking in rankings]))


def _lines(curve: Power, share: float, own: int, winners: dict[str, float], probes: int) -> list[str]:
    column, width = curve.counts.index(own), max(map(len, [*curve.models, "if the truth is"]))
    lines = [f"With {own} fish per probe, as planned:", f"{'if the truth is':{width}}  comes first  clear winner  else"]
    for model, first, rivals in zip(curve.models, curve.first, curve.rivals, strict=True):
        lines.append(f"{model:{width}}  {first[column]:11.0%}  {winners[model]:12.0%}  {rivals[column] or ''}")
    if needed := curve.needed(share):
        enough = f"{needed} fish per probe, {needed * probes} in all,"
        return [*lines, f"{enough} put the true model first in {share:.0%} of studies or more, whichever it is."]
    worst = int(curve.first[:, -1].argmin())
    pair = f"{curve.models[worst]} from {curve.rivals[worst][-1]}"
    return [*lines, f"Even {curve.counts[-1]} fish per probe do not tell {pair} in {share:.0%}; try `robofish probe`."]
