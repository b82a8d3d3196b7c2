"""Counterfactuals from a fitted AnimaRL model: the same animals, from the same start, in each condition."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evaluation.report.what_if import plot_what_if
from robofish.registry import Candidate, slug
from robofish.workflows.simulate import file_name
from sim.animarl.arena import Arena, Episodes
from sim.animarl.demonstrations import cut, in_order, order
from sim.fish.animarl import AnimarlModel
from tracking.common.errors import InputError
from tracking.common.storage import provenance, staged
from tracking.formats import write_track
from tracking.track import Agent, Track

WHAT_IF_STEPS = 50


def run_what_if(
    candidate: Candidate, tracks: Sequence[Track], seconds: float | None, seed: int, out: Path | None
) -> list[Track]:
    """Run each track's animals from its first state, in each condition that the model knows."""
    name = candidate.name
    if not isinstance(model := candidate.model, AnimarlModel) or not candidate.card:
        raise InputError(f"{name} is not an AnimaRL model; fit one with `robofish fit animarl A=PATH B=PATH`")
    arena = model.arena
    settings = candidate.card.settings
    tracks = [in_order(track, list(candidate.card.figures["damping"])) for track in tracks]
    for track in tracks:
        if (len(track.agents), track.tank or arena.tank) != (len(arena.animals), arena.tank):
            found = f"{len(track.agents)} agents in the tank {track.tank}"
            raise InputError(f"{track.name} has {found}; the model has {len(arena.animals)} in {arena.tank}")
    steps = max(round(seconds / arena.dt_s), 1) if seconds else arena.max_steps if arena.contact else WHAT_IF_STEPS
    real = [cut([track], [""], arena.dt_s, settings["scoring"]["max_speed_cm_s"], whole=True)[:1] for track in tracks]
    position, velocity = (
        np.vstack([getattr(one, part)[:, np.arange(steps + 1).clip(max=one.length[0])] for one in real])
        for part in ("position", "velocity")
    )
    n = len(tracks)
    arena = arena.changed(max_steps=steps)
    starts = Episodes(
        position, velocity, np.zeros((n, 0, len(arena.animals)), int), np.full(n, steps), np.zeros(n, int)
    )

    conditions = [condition or "as fitted" for condition in arena.conditions]
    columns = {"recorded": [one.path(0)[: steps + 1] for one in real]}
    results = []
    for c, condition in enumerate(conditions):
        # Each condition gets the same random numbers, so that it alone makes the difference.
        in_condition = replace(starts, condition=np.full(n, c))
        rng = np.random.default_rng(seed)
        rollouts = arena.roll_out(model.actor(in_condition.condition, rng), in_condition)
        columns[f"if {condition}"] = [rollouts.path(i) for i in range(n)]
        for i, track in enumerate(tracks):
            simulated = _as_track(rollouts, i, arena, track)
            simulated.name = f"{track.name}-if-{slug(condition)}"
            simulated.info = provenance(model=candidate.describe(), seed=seed, started_from=track.typed_info["source"])
            results.append(simulated)
    if out:
        names = [track.name for track in tracks]
        agents = [tracks[0].agents[j].name for j in order(tracks[0])]
        with staged(out) as folder:
            folder.mkdir()
            for simulated in results:
                write_track(simulated, folder / file_name(simulated))
            plot_what_if(folder / "what-if.png", names, agents, columns, arena.tank, arena.dt_s)
    return results


def _as_track(rollouts: Episodes, i: int, arena: Arena, real: Track) -> Track:
    """Rollout i as a track, with the agents' names from the recording that it started from."""
    path = rollouts.path(i)
    condition = rollouts.condition[i]
    fish = len(arena.animals) - arena.robots[condition]
    agents = [Agent(real.agents[j].name, "fish" if k < fish else "robot") for k, j in enumerate(order(real))]
    poses = np.stack([path.real, path.imag, np.angle(rollouts.velocity[i, : len(path)])], axis=2)
    time_s = arena.dt_s * np.arange(len(path))
    return Track(time_s, poses, tuple(agents), arena.tank, "simulated", condition=arena.conditions[condition])
