"""How many fish it takes to tell two close models apart, under each design, in the study that `robofish init` writes."""

import copy

import yaml

from robofish.names import find_model
from robofish.study import Plan, example
from sim.fish.model import FishModel

PLAN = Plan.parse(yaml.safe_load(example()), "the example study")
# A shipped model, and the same with one parameter changed. The first three differ in a rule that all fish of a model
# share. The last differs in a trait that varies between fish, which no probe can see past: it shows the limit.
PAIRS = (
    ("zone", "view_rad", 4.0),
    ("zone", "orientation_width_cm", 9.0),
    ("force", "alignment_hz", 5.5),
    ("follow", "speed_cm_s", 17.0),
)


def pair(name: str, parameter: str, value: float) -> dict[str, FishModel]:
    model = find_model(name).model
    variant = copy.deepcopy(model)
    variant.values[parameter] = value
    return {name: model, f"{name}-{parameter}": variant}
