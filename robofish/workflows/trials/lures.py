"""Tell the lures of trials apart, and say what a ranking on them does not show."""

from collections.abc import Mapping

from sim.config import LureLook
from tracking.info import has_drawn_lure
from tracking.track import Track

ROBOT = "a robot"


def describe_lure(track: Track) -> str:
    """The kind of a trial's lure and its look, in words that differ whenever those do."""
    if not has_drawn_lure(track.info):
        return ROBOT
    lure = track.typed_info["lure"]
    version = f", file {str(digest)[:8]}" if (digest := lure.get("picture_sha256")) else ""
    bouts = f", in bouts of {bout_s} s" if (bout_s := lure.get("bout_s")) else ""
    return f"{LureLook.parse(lure.get('look'), track.name)} on a screen{version}{bouts}"


def mixed_lure_warnings(trials: Mapping[str, int]) -> list[str]:
    """A warning if there are several lures, given the number of trials with each."""
    if len(trials) < 2:
        return []
    each = "; ".join(f"{count} with {lure}" for lure, count in trials.items())
    return [
        f"This ranking pools trials with different lures: {each}. No probe mixes them, but the overall gaps do, and "
        "no model sees a lure's look. Rank by the column “lure” to compare them."
    ]


def screen_notes(trials: Mapping[str, int]) -> list[str]:
    """A note for each lure that was drawn on a screen."""
    return [f"The lure was {lure}. A result on a screen need not hold for a robot." for lure in trials if lure != ROBOT]
