"""How long a user waits for the command, and for kernels that have been compiled before."""

import os
import shutil
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

import robofish
from benchmarks.table import Figure

FIRST_STEP = "import robofish; env = robofish.make_env(); env.reset(); env.step(env.action_space.sample())"


def seconds(*args: str, repeat: int = 1, **options: object) -> float:
    def run() -> None:
        subprocess.run([sys.executable, *args], check=True, stdout=subprocess.DEVNULL, **options)

    return sorted(timeit.repeat(run, number=1, repeat=repeat))[repeat // 2]


def read_only_copy(folder: Path) -> dict[str, object]:
    """Gives the options of a process that runs it. A file in the place of `__pycache__` stops even an administrator."""
    for package in robofish._PACKAGES:
        source = Path(robofish.__file__).parents[1] / package
        shutil.copytree(source, folder / "install" / package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(folder.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return {"cwd": folder / "install", "env": env | {"XDG_CACHE_HOME": str(folder / "home")}}


def figures() -> Iterator[Figure]:
    ours, bare = seconds("-m", "robofish", "--help", repeat=9), seconds("-c", "", repeat=9)
    yield Figure("`robofish --help`", f"{ours:.2f} s", f"Python alone: {bare:.2f} s", "≤ 0.5 s", ours <= 0.5)
    with tempfile.TemporaryDirectory() as scratch:
        options = read_only_copy(Path(scratch))
        first, again = (seconds("-c", FIRST_STEP, **options) for _ in range(2))
    yield Figure(
        "To the first simulated step, in a read-only installation", f"{again:.1f} s", f"The first time: {first:.1f} s"
    )
