"""All parallel work goes through `run_jobs`."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from typing import Any, TypeVar

import loky
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

Result = TypeVar("Result")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def seed_for(seed: int, *labels: object) -> int:
    """A job's own seed, which does not depend on what other jobs there are."""
    return int.from_bytes(hashlib.sha256(repr((seed, *labels)).encode()).digest()[:4], "little")


def progress(show: bool = True) -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), disable=not (show and sys.stderr.isatty()))


def cores() -> int:
    return loky.cpu_count()


def run_jobs(
    function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], label: str | None = None
) -> list[Result]:
    """`function(*job)` for each job, on all cores. The results are in the order of the jobs. A label gets a bar."""
    executor = loky.get_reusable_executor(
        cores(), timeout=120, env=ONE_THREAD, initializer=_adopt, initargs=(tuple(sys.path),)
    )
    futures = [executor.submit(function, *job) for job in jobs]
    try:
        with progress(show=label is not None) as bar:
            for future in bar.track(as_completed(futures), len(futures), description=label or ""):
                future.result()
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise
    return [future.result() for future in futures]


def _adopt(path: tuple[str, ...]) -> None:
    """Workers are started anew when the path has changed, so they find every plug-in that we have found."""
    sys.path[:] = path
