"""Does `fit` find the parameters that made the tracks? It starts from the defaults, which are far from these."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from robofish.fitting import Fit
from robofish.names import Candidate, find_class
from robofish.simulation import simulate_pairs

PAIRS, SECONDS = 100, 300
PLANTED = {
    "zone": {
        "speed_cm_s": 5.5,
        "repulsion_cm": 3,
        "orientation_width_cm": 7,
        "attraction_width_cm": 25,
        "view_rad": 4.5,
        "turn_rad_s": 2.5,
        "noise_rad": 0.35,
        "wall_cm": 8,
    },
    "force": {
        "speed_cm_s": 8.5,
        "relaxation_hz": 1,
        "attraction_cm_s2": 6,
        "spacing_cm": 6,
        "steepness_per_cm": 0.5,
        "alignment_hz": 0.5,
        "speed_noise": 2.8,
        "turn_noise": 3.5,
        "inertia_cm_s": 3,
        "wall_cm": 10,
        "wall_cm_s2": 20,
    },
}

if __name__ == "__main__":
    print("| Model | Parameter | Default | Planted | Fitted | Error |\n" + "| --- " * 6 + "|")
    for name in sys.argv[1:] or PLANTED:
        model = find_class(name)(**PLANTED[name])
        model.spreads["speed_cm_s"] = 0.05
        with tempfile.TemporaryDirectory() as scratch:
            simulate_pairs(Candidate(name, model), None, PAIRS, SECONDS, 1, Path(scratch, "pairs"))
            card = Fit(name).run([f"{scratch}/pairs"], Path(scratch, "fit"))
        rows = [
            (key, model.parameters[key].default, value, card.parameters[key]) for key, value in model.values.items()
        ]
        for key, default, planted, fitted in [*rows, ("spread of speed", np.nan, 0.05, card.spreads["speed_cm_s"])]:
            print(f"| `{name}` | `{key}` | {default:g} | {planted:g} | {fitted:.3g} | {fitted / planted - 1:+.0%} |")
        print(card.figures, file=sys.stderr)
