"""Simulated trials, kept on disk under a digest of all that went into them."""

import dataclasses
import hashlib
import json
import os
import pickle
import secrets
import sys
import tempfile
from collections.abc import Iterable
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
from sim.fish.model import FishModel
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
    """Of our code, the model's, and its parameters. A short swim shows much of what else it may depend on."""
    swims = swim_in_pairs(candidate.model, Tank.parse("60x60"), [4.0] * 4, np.random.default_rng(0))
    facts = {name: fact for name, fact in candidate.describe().items() if name != "name"}
    plugin = _plugin(candidate.model) if not type(candidate.model).__module__.startswith("sim.") else None
    return digest(own_code(), plugin, facts, [track.poses for track in swims])


@cache
def own_code() -> str:
    """A digest of all that a result depends on besides its inputs."""
    root = Path(__file__).parents[1]
    files = [
        file for package in ("robofish", "sim", "evaluation", "tracking") for file in (root / package).rglob("*.py")
    ]
    return digest(_sources(files), version("numpy"), version("numba"))


def _plugin(model: FishModel) -> str:
    """Its state, and its package, or for a lone module all that was imported from its folder and those below.

    What cannot be told apart, such as a class from a notebook, gets a digest that never comes again.
    """
    files = []
    for name in {base.__module__.partition(".")[0] for base in type(model).__mro__} - {"sim", "abc", "builtins"}:
        module = sys.modules[name]
        if hasattr(module, "__path__"):
            files += [file for root in module.__path__ for file in Path(root).rglob("*.py")]
        elif own := getattr(module, "__file__", None):
            loaded = (
                Path(file) for m in list(sys.modules.values()) if (file := getattr(m, "__dict__", {}).get("__file__"))
            )
            files += [
                Path(own),
                *(f for f in loaded if f.is_relative_to(Path(own).parent) and "site-packages" not in f.parts),
            ]
        else:
            return secrets.token_hex()
    try:
        return digest(_sources(files), pickle.dumps(vars(model)))
    except (pickle.PicklingError, TypeError, AttributeError):
        return secrets.token_hex()


def _sources(files: Iterable[Path]) -> str:
    return digest([file.read_bytes() for file in sorted(set(files)) if file.is_file()])


def fetch(key: str) -> list[Summary] | None:
    """A cache that is damaged, full or read-only only costs time."""
    if place := folder():
        with suppress(OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile):
            summaries = _load(path := place / f"{key}.npz")
            with suppress(OSError):
                path.touch()
            return summaries
    return None


def keep(key: str, summaries: list[Summary]) -> None:
    if place := folder():
        with suppress(OSError):
            place.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=place) as scratch:
                _save(draft := Path(scratch, f"{key}.npz"), summaries)
                draft.replace(place / draft.name)


def prune() -> None:
    """Remove what has gone unused for longest, down to `MAX_BYTES`."""
    place, total = folder(), 0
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
