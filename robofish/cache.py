"""Simulated trials, kept on disk under a digest of all that went into them."""

import dataclasses
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import platformdirs
from pydantic import BaseModel

from evaluation.metrics import Summary
from robofish.names import Candidate
from sim.trials import swim_in_pairs
from tracking.motion import Cleaning
from tracking.tank import Tank

MAX_BYTES = 2_000_000_000


def folder() -> Path | None:
    chosen = os.environ.get("ROBOFISH_CACHE")
    return None if chosen == "off" else Path(chosen or platformdirs.user_cache_dir("robofish")) / "simulations"


def digest(*parts: Any) -> str:
    """Of settings, arrays, bytes and anything plain."""

    def plain(value: Any) -> Any:
        if isinstance(value, bytes | np.ndarray):
            return hashlib.sha256(value if isinstance(value, bytes) else value.tobytes()).hexdigest()
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json")
        return str(value) if isinstance(value, Tank) else vars(value)

    return hashlib.sha256(json.dumps(parts, default=plain).encode()).hexdigest()


def model_digest(candidate: Candidate) -> str:
    """Of our code, the model's, and its parameters. A short swim also shows whatever else it has loaded."""
    swims = swim_in_pairs(candidate.model, Tank.parse("60x60"), [4.0] * 4, np.random.default_rng(0))
    facts = {name: fact for name, fact in candidate.describe().items() if name != "name"}
    return digest(_own_code(), _sources(_plugin_files(type(candidate.model))), facts, [track.poses for track in swims])


@cache
def _own_code() -> str:
    root = Path(__file__).parents[1]
    files = [
        file for package in ("robofish", "sim", "evaluation", "tracking") for file in (root / package).rglob("*.py")
    ]
    return digest(_sources(files), version("numpy"), version("numba"))


def _plugin_files(kind: type) -> list[Path]:
    """Its package; or for a lone module, every module that has been imported from beside it."""
    files = []
    for name in {base.__module__.partition(".")[0] for base in kind.__mro__} - {"sim", "abc", "builtins"}:
        module = sys.modules[name]
        files += [file for root in getattr(module, "__path__", ()) for file in Path(root).rglob("*.py")]
        if not hasattr(module, "__path__") and (own := getattr(module, "__file__", None)):
            loaded = (Path(file) for m in list(sys.modules.values()) if (file := vars(m).get("__file__")))
            files += [file for file in loaded if file.parent == Path(own).parent]
    return files


def _sources(files: Iterable[Path]) -> str:
    return digest([file.read_bytes() for file in sorted(set(files)) if file.is_file()])


def cached(place: Path | None, key: str, simulate: Callable[[], list[Summary]]) -> list[Summary]:
    """A cache that is damaged, full or read-only only costs time."""
    if place is None:
        return simulate()
    path = place / f"{key}.npz"
    with suppress(OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile):
        summaries = _load(path)
        path.touch()
        return summaries
    summaries = simulate()
    with suppress(OSError):
        place.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=place) as scratch:
            _save(draft := Path(scratch, path.name), summaries)
            draft.replace(path)
    return summaries


def prune(place: Path | None) -> None:
    """Remove what has gone unused for longest, down to `MAX_BYTES`."""
    total = 0
    with suppress(OSError):
        for path in sorted(place.glob("*.npz") if place else (), key=lambda path: -path.stat().st_mtime):
            if (total := total + path.stat().st_size) > MAX_BYTES:
                path.unlink()


def _save(path: Path, summaries: list[Summary]) -> None:
    """JSON, in which each array is a reference into one run of bytes."""
    blob = bytearray()

    def refer(array: np.ndarray) -> dict[str, Any]:
        start = len(blob)
        blob.extend(array.tobytes() + bytes(-array.nbytes % 16))
        return {"__array__": [array.shape, array.dtype.str, start]}

    rows = [{field.name: getattr(one, field.name) for field in dataclasses.fields(one)} for one in summaries]
    index = json.dumps(rows, default=refer).encode()
    np.savez(path, index=np.frombuffer(index, np.uint8), blob=np.frombuffer(blob, np.uint8))


def _load(path: Path) -> list[Summary]:
    with np.load(path, allow_pickle=False) as file:
        index, blob = file["index"].tobytes(), file["blob"]

    def resolve(values: dict[str, Any]) -> Any:
        if "__array__" not in values:
            return values
        shape, kind, start = values["__array__"]
        return np.frombuffer(blob, kind, int(np.prod(shape)), start).reshape(shape)

    rows = json.loads(index, object_hook=resolve)
    return [Summary(**row | {"cleaning": Cleaning(*row["cleaning"])}) for row in rows]
