"""A fitted model on disk: a folder with `card.json`, and for a network `weights.safetensors`."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from sim.fish.model import FishModel, overrides
from tracking.common.errors import InputError, describe_error
from tracking.common.settings import Settings
from tracking.common.storage import CHECKSUM, check_format, pop_checksum, with_checksum
from tracking.scale import GUPPY, AnimalScale
from tracking.tank import TankField

logger = logging.getLogger(__name__)

FORMAT = 1
CARD, WEIGHTS = "card.json", "weights.safetensors"
MAX_BYTES = 100_000_000
APPARATUS = "apparatus"  # the setting that lists the recording set-ups, unless tracking was taken to be ideal
FOLDS = "cross_validation_folds"  # the setting that names the recordings of each fold
CONDITIONS_OF = "conditions_of"  # the setting that gives each recording's condition, by its fingerprint
FIT_SETTINGS = ("effort", "individuals", "scoring", APPARATUS, FOLDS)  # the settings that are the fit's
TRAINING_GAP, HELD_OUT_GAP = "training gap (SD)", "held-out gap (SD)"  # keys of a card's figures
FOLD_GAP = "held-out gap of fold {} (SD)"
FOLDS_MEAN, FOLDS_SD = "held-out gap, mean of the folds (SD)", "held-out gap, SD between the folds"
PAIRS, RECORDED_PARTNER, RECORDED_ROBOT = "pairs", "recorded partner", "recorded robot"  # the scenarios under each
GROUPS, RECORDED_GROUP, GROUPS_WITH_ROBOT = "groups", "recorded group", "groups with recorded robot"
LONE_FISH = "lone fish"
CLOSED_LOOP = (LONE_FISH, PAIRS, GROUPS)  # every agent is a model fish
AMONG_RECORDED = (RECORDED_PARTNER, RECORDED_ROBOT, RECORDED_GROUP)  # only one is
AMONG_RECORDED_FISH = (RECORDED_PARTNER, RECORDED_GROUP)  # and there is no robot
# Figures with an entry for each parameter, and one for each fitted spread. The third is 1 or 0.
LOWER_LIMIT, UPPER_LIMIT, IDENTIFIED = "lower 95 % limit", "upper 95 % limit", "identified"
SPREAD_OF = "spread of {}"


class FittedRecording(Settings):
    """One recording that a fit used, and its side of the split."""

    file: str
    sha256: str
    read_with: dict[str, Any] = {}  # what options or a manifest said of it
    fingerprint: str
    animals: tuple[str, ...]
    part: Literal["training", "held out"]


class ModelCard(Settings):
    """The contents of `card.json`: a fit's parameters, settings, figures and provenance."""

    format: int = FORMAT
    model: str  # a built-in name, an entry point's, or module:Class
    robofish_version: str
    credit: str | None
    species: str | None
    tank: TankField
    seed: int
    settings: dict[str, Any]
    parameters: dict[str, float]
    spreads: dict[str, float]
    weights_sha256: str | None = None
    figures: dict[str, dict[str, float]]
    notes: tuple[str, ...] = ()
    recordings: tuple[FittedRecording, ...]

    @property
    def animal(self) -> AnimalScale:
        """The animal that the fit's thresholds and bounds were for."""
        return AnimalScale.parse(self.settings.get("scoring", {}).get("animal", GUPPY), "the card's animal")

    @property
    def open_loop_only(self) -> bool:
        """Whether the model was fitted on robot trials alone, whose recorded robot cannot react to it."""
        if any(self.figures.get(part, {}).keys() & {PAIRS, GROUPS} for part in (TRAINING_GAP, HELD_OUT_GAP)):
            return False
        if self.model == "animarl":  # its gaps, if it has any, cover only its first condition
            return all(self.settings["arena"]["robots"])
        return bool(self.figures.get(TRAINING_GAP, {}).keys() & {RECORDED_ROBOT, GROUPS_WITH_ROBOT})

    def summary(self) -> list[str]:
        """Lines that give the parameters, with any intervals, and the other figures."""
        lines = []
        for name, value in self.parameters.items():
            lines.append(f"{name} = {value:.3g}{self._interval(name, '.3g')}")
            if (interval := self._interval(SPREAD_OF.format(name), ".2f")) or self.spreads.get(name):
                lines[-1] += f", spread {self.spreads[name]:.2f}{interval}"
        if IDENTIFIED in self.figures:
            lines.append("In brackets: 95 % intervals, by animal.")
        for what, figures in self.figures.items():
            if what not in (LOWER_LIMIT, UPPER_LIMIT, IDENTIFIED):
                lines.append(f"{what}: " + ", ".join(f"{name}: {figure:.3g}" for name, figure in figures.items()))
        return lines

    def _interval(self, name: str, digits: str) -> str:
        if name not in self.figures.get(IDENTIFIED, {}):
            return ""
        if not self.figures[IDENTIFIED][name]:
            return " [not identified]"
        return f" [{self.figures[LOWER_LIMIT][name]:{digits}} to {self.figures[UPPER_LIMIT][name]:{digits}}]"


def export_state(model: FishModel) -> tuple[dict[str, Any], bytes | None]:
    """The model's own settings as they read back from JSON, and its weights, if it has any, as a safetensors file."""
    method = f"{type(model).__name__}.export_fitted_state"
    try:
        settings, weights = model.export_fitted_state()
    except Exception as error:
        raise InputError(f"{method} must give settings and weights, but failed: {describe_error(error)}") from error
    try:
        settings = json.loads(json.dumps(dict(settings), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"{method} gave settings that JSON cannot hold ({error})") from None
    if reserved := settings.keys() & FIT_SETTINGS:
        raise InputError(f"{method} gave the setting {min(reserved)!r}, which is reserved; give it another name")
    try:
        # safetensors stores an array's memory as it lies, which would scramble a transposed one.
        arrays = {name: np.asarray(weight, order="C") for name, weight in weights.items()}
        data = safetensors.numpy.save(arrays) if arrays else None
    except Exception as error:
        raise InputError(f"{method} gave weights that are not NumPy arrays of numbers, by name ({error})") from None
    if data and len(data) > MAX_BYTES:
        raise InputError(f"{method} gave {len(data):,} bytes of weights; the limit is {MAX_BYTES:,}")
    return settings, data


def weights_sha256(model: FishModel) -> str | None:
    """The SHA-256 of the model's weights file. None if it has no weights."""
    _, data = export_state(model)
    return hashlib.sha256(data).hexdigest() if data else None


def restore_state(kind: type[FishModel], settings: dict[str, Any], weights: dict[str, np.ndarray]) -> FishModel:
    """A model of this class with these settings and weights. Its parameters are left to the caller."""
    method = f"{kind.__name__}.from_fitted_state"
    own_settings = {name: value for name, value in settings.items() if name not in FIT_SETTINGS}
    if weights and not overrides(kind, "from_fitted_state"):
        raise InputError(f"there are weights to load, but {method} is not implemented")
    try:
        model = kind.from_fitted_state(own_settings, weights)
    except Exception as error:
        raise InputError(f"{method} failed: {describe_error(error)}") from error
    if not isinstance(model, kind):
        raise InputError(f"{method} gave a {type(model).__name__}; expected it to return the model")
    return model


def save(folder: Path, card: ModelCard, model: FishModel) -> None:
    """Write the card and the model's weights, if it has any, into a new folder."""
    folder.mkdir()
    if data := export_state(model)[1]:
        (folder / WEIGHTS).write_bytes(data)
    values = with_checksum(json.loads(card.model_dump_json()))
    (folder / CARD).write_text(json.dumps(values, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def load(folder: Path) -> tuple[ModelCard, dict[str, np.ndarray]]:
    """A folder's card and weights. The weights must have the hash that the card gives.

    People edit cards, so one that does not match its checksum loads with a warning.
    """
    try:
        values = json.loads(_read(folder / CARD))
        check_format(values["format"], FORMAT, str(folder / CARD))
        if not pop_checksum(values):
            advice = f'If you edited it, set its "{CHECKSUM}" to null'
            logger.warning("%s does not match its checksum, and may be damaged. %s", folder / CARD, advice)
        card = ModelCard.parse(values, str(folder / CARD))
        if card.weights_sha256 is None:
            return card, {}
        data = _read(folder / WEIGHTS)
        if hashlib.sha256(data).hexdigest() != card.weights_sha256:
            raise InputError(f"{folder / WEIGHTS} is not the file that its card describes; it or {CARD} is damaged")
        return card, safetensors.numpy.load(data)
    except InputError:
        raise
    except (OSError, SafetensorError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{folder} is not a model from `robofish fit`, or its {CARD} is damaged ({error})") from None


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes")
    return path.read_bytes()
