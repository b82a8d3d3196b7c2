"""Decide which conditions a what-if compares: those that a fit has learnt, those recorded, and other lures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from robofish.policies import PolicySpec, find_policy
from robofish.registry import Candidate, slug
from robofish.workflows.what_if.recordings import Recording, name_as_in_fit, name_by_lure
from sim.config import Setup
from sim.control.policy import Policy
from sim.fish.model import FishModel
from sim.trials.reconstruction import RECONSTRUCTED
from tracking.common.errors import InputError
from tracking.common.table import normalize_label


@dataclass(frozen=True, eq=False)
class Condition:
    """What the animals are simulated under."""

    name: str
    model: FishModel
    recordings: Sequence[Recording] = ()  # that were made in it, and so show what its lure does
    learnt: bool = False  # the model is told that it is in this condition
    has_lure: bool = False  # of a learnt one, in the fit
    policy: Policy | None = None  # for a lure that was not recorded
    setup: Setup | None = None  # that this policy needs, if any


def choose_conditions(
    candidate: Candidate,
    learnt: dict[str, Condition],
    recordings: Sequence[Recording],
    wanted: Sequence[PolicySpec] | None,
) -> list[Condition]:
    """The conditions to compare, in order. Sets each recording's own.

    By default they are those that the model has `learnt` or, if there are none, those of the recordings. If `wanted`
    names none of these, it adds to them.
    """
    if learnt:
        name_as_in_fit(recordings, {name: one.has_lure for name, one in learnt.items()}, candidate.card)
    else:
        name_by_lure(recordings)
    known = {}
    for name in learnt or dict.fromkeys(str(one.condition) for one in recordings):
        own = [one for one in recordings if one.condition == name]
        known[normalize_label(name)] = replace(learnt.get(name) or Condition(name, candidate.model), recordings=own)

    named = [known.get(normalize_label(spec)) if isinstance(spec, str) else None for spec in wanted or ()]
    first = next(filter(None, named), None)
    base = first or next((one for one in known.values() if one.has_lure), next(iter(known.values())))
    conditions = [*([] if first else known.values())]
    for spec, found in zip(wanted or (), named, strict=True):
        conditions.append(found or _other_lure(spec, base.model, [one.name for one in known.values()]))
    names = [one.name for one in conditions]
    if len(names) > 1 and len({slug(name).casefold() for name in names} - {""}) < len(names):
        raise InputError(f"the conditions {', '.join(names)} must differ in letters or digits")
    return conditions


def _other_lure(spec: PolicySpec, model: FishModel, known: Sequence[str]) -> Condition:
    """A reconstructed controller, or any policy."""
    if isinstance(spec, str) and (name := normalize_label(spec)) in RECONSTRUCTED:
        setup, kind = RECONSTRUCTED[name]
        return Condition(name, model, policy=kind(), setup=setup)
    try:
        policy = find_policy(spec)
    except InputError as error:
        raise InputError(
            f"`conditions=` takes the conditions {', '.join(known)}; the controllers {', '.join(RECONSTRUCTED)}; "
            f"and policies, but {error}"
        ) from None
    trained_for = Setup.parse(policy.card["setup"], str(spec)) if "setup" in policy.card else None
    return Condition(policy.card["name"], model, policy=policy, setup=trained_for)
