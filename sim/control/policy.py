"""Policies give waypoints. They are stored as safetensors with a JSON description, and act without torch."""

import json
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from sim.control.scene import OBSERVATION_SIZE, Scene
from tracking.errors import InputError
from tracking.storage import check_format

FORMAT = 1
DECISION_TICKS = 10


class Policy(ABC):
    """Never changes once made: what it remembers of a trial lives in the controller's `memory`."""

    kind: ClassVar[str]
    decision_ticks: ClassVar[int] = DECISION_TICKS
    first_memory: ClassVar[tuple[float, ...]] = ()
    start_cm: tuple[float, float] | None = None  # where the robot must begin, if that matters

    def __init__(self, weights: dict[str, np.ndarray], card: dict[str, Any]) -> None:
        self.weights, self.card = weights, card

    @abstractmethod
    def waypoints(self, scene: Scene, memory: np.ndarray) -> np.ndarray:
        """Complex (tanks,), in cm. May update `memory` (tanks, len(first_memory))."""

    def to_bytes(self) -> bytes:
        description = json.dumps({"format": FORMAT, "kind": self.kind, "card": self.card}, sort_keys=True)
        return safetensors.numpy.save(self.weights, {"robofish_policy": description})


class Network(Policy):
    """A perceptron with tanh between its layers; the mean action of the policy that PPO trained."""

    kind = "network"

    def __init__(self, weights: dict[str, np.ndarray], card: dict[str, Any]) -> None:
        super().__init__(weights, card)
        self._layers = [(weights[f"{i}.weight"].T.copy(), weights[f"{i}.bias"]) for i in range(len(weights) // 2)]
        action = self.act(np.ones((1, OBSERVATION_SIZE), np.float32))
        if action.shape != (1, 2) or not all(np.isfinite(weight).all() for weight in weights.values()):
            raise ValueError("its weights do not make a network that gives waypoints")

    def act(self, observation: np.ndarray) -> np.ndarray:
        for weight, bias in self._layers[:-1]:
            observation = np.tanh(observation @ weight + bias)
        weight, bias = self._layers[-1]
        return (observation @ weight + bias).clip(-1, 1)

    def waypoints(self, scene: Scene, memory: np.ndarray) -> np.ndarray:
        return scene.waypoints(self.act(scene.observation()))


def policy_from_bytes(data: bytes, source: str) -> Policy:
    from sim.control.approach import ApproachAndLead
    from sim.control.controls import NoLure, Playback, Still
    from sim.control.leader import Leader
    from sim.control.provocation import Provocation

    kinds: dict[str, Any] = {
        kind.kind: kind for kind in (Network, Provocation, Leader, ApproachAndLead, Still, NoLure, Playback)
    }
    try:
        weights = safetensors.numpy.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        description = json.loads(header["__metadata__"]["robofish_policy"])
        check_format(description["format"], FORMAT, source)
        return kinds[description["kind"]](weights, description["card"])
    except InputError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{source} is not a robofish policy, or is damaged ({error})") from None
