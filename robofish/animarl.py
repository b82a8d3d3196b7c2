"""AnimaRL on a user's tracks: fit it, and ask what the same animals would do in another condition."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evaluation.what_if import plot_what_if
from robofish.names import find_model, slug
from sim.animarl.arena import Arena, Episodes
from sim.animarl.demonstrations import cut, labelled, locomotion, one_step_error, order
from sim.animarl.locomotion import MIN_STARTS
from sim.animarl.trainer import Recipe, Trainer, distances, roll_out
from sim.fish.animarl import Animarl
from sim.fish.card import Fitted
from tracking.errors import InputError
from tracking.formats import write_track
from tracking.settings import Settings
from tracking.storage import provenance, staged
from tracking.track import Agent, Track

VALIDATION_EPISODES = 1000
WHAT_IF_STEPS = 50


class Options(Settings):
    """What `robofish fit animarl` takes beyond the other models."""

    method: str | None = None  # dqcil for several conditions, else dqdil
    step_s: float = 0.2
    offline: bool = True
    task_weight: float = 0.0
    target: str | None = None  # an agent's name, or x,y for a lone animal
    contact_cm: float = 0.0


def train(
    training: Sequence[Track],
    held_out: Sequence[Track],
    options: Options,
    max_speed: float,
    effort: float,
    seed: int,
    advance: Callable[[float], None],
    judge: Callable[[Animarl], float] | None,
) -> Fitted:
    conditions = list(dict.fromkeys(track.condition for track in training))
    names = [training[0].agents[i].name for i in order(training[0])]
    training, held_out = ([_in_order(track, names) for track in part] for part in (training, held_out))
    whole = bool(options.contact_cm)  # an episode then ends with the task, and must not be cut
    shown, unseen = (cut(part, conditions, options.step_s, max_speed, whole) for part in (training, held_out))
    arena = Arena(
        tank=training[0].tank,
        dt_s=options.step_s,
        animals=locomotion(shown, options.step_s),
        conditions=conditions,
        robots=[max(len(t.indices("robot")) for t in training if t.condition == c) for c in conditions],
        contact=options.contact_cm,
        max_steps=shown.length.max(),
        **_reference(options.target, names),
    )
    rng, default = np.random.default_rng(seed), Recipe()
    recipe = Recipe.parse(
        {
            "method": options.method or ("dqcil" if len(conditions) > 1 else "dqdil"),
            "offline_updates": max(round(effort * default.offline_updates), 1) * options.offline,
            "online_rounds": max(round(effort * default.online_rounds), 1),
            "task_weight": options.task_weight,
        },
        "fit",
    )
    shown, unseen = labelled(shown, arena), labelled(unseen[rng.permutation(len(unseen))[:VALIDATION_EPISODES]], arena)
    shown, unseen = arena.until_contact(shown), arena.until_contact(unseen)
    trainer = Trainer(arena, shown, unseen, recipe, seed)
    trainer.offline(lambda share: advance(0.2 * share))
    trainer.online(lambda share: advance(0.8 * share), (lambda team: judge(Animarl(arena, team))) if judge else None)

    figures = {
        "damping": [animal.damping for animal in arena.animals],
        "input amplitude (cm/s2)": [animal.amplitude for animal in arena.animals],
        "held-out one-step error (cm/s)": one_step_error(unseen, arena),
        "held-out DTW distance (cm)": distances(
            roll_out(trainer.team, arena, unseen, recipe.epsilon, rng), unseen
        ).mean(0),
    }
    notes = [
        f"{name} starts from rest only {animal.starts} times, so its thrust is taken from its changes of velocity."
        for name, animal in zip(names, arena.animals, strict=True)
        if animal.starts < MIN_STARTS
    ]
    by_name = {
        what: {n: float(f"{v:.3g}") for n, v in zip(names, values, strict=True)} for what, values in figures.items()
    }
    return Fitted(Animarl(arena, trainer.team), {"recipe": recipe.model_dump()}, by_name, notes)


def _in_order(track: Track, names: Sequence[str]) -> Track:
    """Agents with the same names as in another track are the same individuals, whatever their order in the file."""
    own = [agent.name for agent in track.agents]
    if sorted(own) != sorted(names):
        return track
    chosen = [own.index(name) for name in names]
    agents = tuple(track.agents[i] for i in chosen)
    return replace(track, agents=agents, poses=track.poses[:, chosen], status=track.status[:, chosen])


def _reference(target: str | None, names: list[str]) -> dict[str, object]:
    if len(names) > 1:
        if target is not None and target not in names:
            raise InputError(f"--target is {target!r}; expected one of the agents {', '.join(names)}")
        return {"target": None if target is None else names.index(target)}
    try:
        x, y = map(float, (target or "0,0").split(","))
    except ValueError:
        raise InputError(f"--target is {target!r}; for one animal, expected a point x,y in cm") from None
    return {"source": (x, y)}


def what_if(name: str, tracks: Sequence[Track], seconds: float | None, seed: int, out: Path) -> list[str]:
    """Run each track's animals from its first state, in each condition that the model knows. Gives the conditions."""
    candidate = find_model(name)
    if not isinstance(model := candidate.model, Animarl) or not candidate.card:
        raise InputError(f"{name} is not an AnimaRL model; fit one with `robofish fit animarl A=PATH B=PATH`")
    arena, settings = model.arena, candidate.card.settings
    tracks = [_in_order(track, list(candidate.card.figures["damping"])) for track in tracks]
    for track in tracks:
        if (len(track.agents), track.tank or arena.tank) != (len(arena.animals), arena.tank):
            found = f"{len(track.agents)} agents in the tank {track.tank}"
            raise InputError(f"{track.name} has {found}; the model has {len(arena.animals)} in {arena.tank}")
    steps = max(round(seconds / arena.dt_s), 1) if seconds else arena.max_steps if arena.contact else WHAT_IF_STEPS
    real = [cut([track], [""], arena.dt_s, settings["scoring"]["max_speed_cm_s"], whole=True)[:1] for track in tracks]
    position, velocity = (np.vstack([getattr(one, part)[:, :1] for one in real]) for part in ("position", "velocity"))
    n, arena = len(tracks), arena.changed(max_steps=steps)
    starts = Episodes(
        position, velocity, np.zeros((n, 0, len(arena.animals)), int), np.full(n, steps), np.zeros(n, int)
    )

    conditions = [condition or "as fitted" for condition in arena.conditions]
    columns = {"recorded": [one.path(0)[: steps + 1] for one in real]}
    with staged(out) as folder:
        folder.mkdir()
        for c, condition in enumerate(conditions):
            # Each condition gets the same luck, so that it alone makes the difference.
            asked, rng = replace(starts, condition=np.full(n, c)), np.random.default_rng(seed)
            rollouts = roll_out(model.team, arena, asked, settings["recipe"]["epsilon"], rng)
            columns[f"if {condition}"] = [rollouts.path(i) for i in range(n)]
            for i, track in enumerate(tracks):
                answer = _as_track(rollouts, i, arena, track)
                answer.info = provenance(model=candidate.describe(), seed=seed, started_from=track.info["source"])
                write_track(answer, folder / f"{track.name}-if-{slug(condition)}.hdf5")
        agents = [tracks[0].agents[j].name for j in order(tracks[0])]
        plot_what_if(folder / "what-if.png", [track.name for track in tracks], agents, columns, arena.tank, arena.dt_s)
    return conditions


def _as_track(rollouts: Episodes, i: int, arena: Arena, real: Track) -> Track:
    path, condition = rollouts.path(i), rollouts.condition[i]
    fish = len(arena.animals) - arena.robots[condition]
    agents = [Agent(real.agents[j].name, "fish" if k < fish else "robot") for k, j in enumerate(order(real))]
    poses = np.stack([path.real, path.imag, np.angle(rollouts.velocity[i, : len(path)])], axis=2)
    time_s = arena.dt_s * np.arange(len(path))
    return Track(time_s, poses, tuple(agents), arena.tank, "simulated", condition=arena.conditions[condition])
