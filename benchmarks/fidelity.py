"""How like real fish are the models? Runs the commands, and has an independent scorer judge their files.

    python benchmarks/fidelity.py DATA SCORER [shipped] [videos] [robot]

DATA holds `guppy_pairs/` and `robot_trials/`. SCORER is called with a folder of simulated and a folder of real tracks,
and prints JSON.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from robofish import read_track
from robofish.jobs import cores
from robofish.names import MODELS
from sim.fitting.corpus import groups

DATA, SCORER = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
PAIRS, TRIALS = DATA / "guppy_pairs", DATA / "robot_trials"
FOLDS = 3
FIGURES = ("fidelity_gap", "individual_spread_ratio", "speed_memory_ratio", "trail_distance_ratio")
SCRATCH = tempfile.TemporaryDirectory()


def run(*command: object) -> str:
    return subprocess.run([sys.executable, *map(str, command)], check=True, stdout=subprocess.PIPE, text=True).stdout


def robofish(*args: object) -> Path:
    out = Path(tempfile.mkdtemp(dir=SCRATCH.name)) / "out"
    run("-m", "robofish", *args, "--out", out)
    return out


def folder_of(files: list[Path]) -> Path:
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    for i, file in enumerate(files):
        shutil.copy(file, folder / f"{i}-{file.name}")
    return folder


def score(simulated: Path, real: Path, figures: tuple[str, ...] = FIGURES) -> str:
    result = json.loads(run(SCORER, simulated, real))
    return " | ".join(f"{result[figure]:.2f}" for figure in figures)


def pairs(model: object) -> Path:
    return robofish("simulate", "--model", model, "--pair", "--trials", 200, "--seconds", 360)


def replays(model: object, trials: Path) -> Path:
    return robofish("simulate", "--model", model, "--replay", trials, "--window", 0, "--trials", 20)


def folds(folder: Path) -> list[tuple[Path, Path]]:
    """Folders to fit on and to score against, with no animal in both."""
    files = {read_track(file): file for file in sorted(folder.iterdir())}
    animals = groups(list(files))
    order = np.random.default_rng(0).permutation(len(animals))
    parts = [[files[track] for i in order[k::FOLDS] for track in animals[i]] for k in range(FOLDS)]
    return [(folder_of([file for file in files.values() if file not in part]), folder_of(part)) for part in parts]


def table(header: str, rows: list[str]) -> None:
    print(
        f"| {header} |\n" + "| --- " * (header.count("|") + 1) + "|",
        *(f"| {r} |" for r in rows),
        "",
        sep="\n",
        flush=True,
    )


def shipped(pool: ThreadPoolExecutor) -> None:
    def row(name: str) -> str:
        return f"`{name}` | {score(pairs(name), PAIRS)} | {score(replays(name, TRIALS), TRIALS)}"

    ratios = "Spread | Memory | Trail"
    table(f"Model | Pairs: gap | {ratios} | Robot: gap | {ratios}", list(pool.map(row, MODELS)))


def videos(pool: ThreadPoolExecutor) -> None:
    def row(fold: tuple[Path, Path]) -> str:
        fitted_on, unseen = fold
        simulated = pairs(robofish("fit", "cnn", fitted_on))
        return f"{score(simulated, unseen, FIGURES[:2])} | {score(fitted_on, unseen, FIGURES[:2])}"

    rows = [f"{k} | {text}" for k, text in enumerate(pool.map(row, folds(PAIRS)), 1)]
    table("Fold | `cnn`: gap | Spread | The other folds' real fish: gap | Spread", rows)


def robot(pool: ThreadPoolExecutor) -> None:
    def fit(fold: tuple[Path, Path]) -> tuple[Path, str]:
        fitted_on, unseen = fold
        model = robofish("fit", "cnn", PAIRS, fitted_on)
        simulated, gap = replays(model, unseen), FIGURES[:1]
        return (
            simulated,
            f"{score(simulated, unseen)} | {score(fitted_on, unseen, gap)} | {score(pairs(model), PAIRS, FIGURES[:2])}",
        )

    simulated, rows = zip(*pool.map(fit, folds(TRIALS)), strict=True)
    pooled = score(folder_of([file for folder in simulated for file in folder.iterdir()]), TRIALS)
    header = "Fold | Robot: gap | Spread | Memory | Trail | The other folds' real fish: gap | Pairs: gap | Spread"
    table(header, [*(f"{k} | {row}" for k, row in enumerate(rows, 1)), f"All | {pooled} | | |"])


if __name__ == "__main__":
    with SCRATCH, ThreadPoolExecutor(cores()) as pool:
        for part in sys.argv[3:] or ("shipped", "videos", "robot"):
            {"shipped": shipped, "videos": videos, "robot": robot}[part](pool)
