"""How like real fish are the shipped models? Runs the commands, and has an independent scorer rate their files."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import data, robofish
from benchmarks.table import Figure

MODELS = ("follow", "zone", "force", "animarl")  # `realism` has the neural fish
PAIRS = data("guppy_pairs")
TRIALS = data("robot_trials")
SCORER = data("../tools/score_fidelity.py")
SCORES = ("fidelity_gap", "individual_spread_ratio", "speed_memory_ratio", "trail_distance_ratio")
SCRATCH = tempfile.TemporaryDirectory()


def output_of(*command: object) -> Path:
    """Run a robofish command, and give the folder that it wrote."""
    robofish(*command, "--out", out := Path(tempfile.mkdtemp(dir=SCRATCH.name), "out"))
    return out


def score_pairs(model: str) -> list[float]:
    return score(output_of("simulate", "--model", model, "--pair", "--trials", 200, "--seconds", 360), PAIRS)


def score_replays(model: str) -> list[float]:
    return score(output_of("simulate", "--model", model, "--replay", TRIALS, "--window", 0, "--trials", 20), TRIALS)


def score(simulated: Path, real: Path) -> list[float]:
    result = json.loads(subprocess.check_output([sys.executable, SCORER, simulated, real]))
    return [result[name] for name in SCORES]


def format_scores(scores: list[float], between: str = "; ") -> str:
    return between.join(f"{value:.2f}".replace("nan", "none") for value in scores)


def figures() -> Iterator[Figure]:
    for test, scored, aim in (
        ("pairs", score_pairs, {"animarl": 0.22}),
        ("robot trials", score_replays, {"animarl": 0.45}),
    ):
        found = {model: scored(model) for model in MODELS}
        baseline = f"`follow`: {format_scores(found.pop('follow'))}"
        for model, scores in found.items():
            limit = (f"Gap ≤ {aim[model]}", scores[0] <= aim[model]) if model in aim else ()
            yield Figure(f"`{model}`, {test}: gap; spread; memory; trail", format_scores(scores), baseline, *limit)
