"""The mock world's process. It owns the rig's clock, the firmware, the lure and the hidden fish.

The fish leaves this process only as pixels. In lockstep, time moves on once the controller has acknowledged a tick
and the firmware has all the bytes that it sent. In real time nobody is waited for.
"""

import json
import socket
import struct
import time
from itertools import count
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import cv2
import numpy as np
import zmq
from pydantic import Field, PositiveFloat

from hardware.gantry import MM_PER_UNIT
from hardware.mock.grbl import Grbl
from hardware.mock.optics import true_calibration
from hardware.mock.picture import Painter
from sim.control.setup import Setup
from sim.fish.model import FishModel
from sim.fish.shoal import Shoal
from sim.robot import swivel
from tracking.settings import Settings
from tracking.track import TICK_S, wrap

FRAME_HEADER = struct.Struct("<qdii")  # sequence, capture time, height, width
_OVERTRAVEL_MM = 10.0
_PATIENCE_MS = 100  # between looks at the lifeline


class Filming(Settings):
    pixels: int = Field(512, ge=128, le=2048)  # of each side
    fps: float = Field(25.0, ge=10, le=200)
    body_cm: PositiveFloat = 3.0


class Addresses(NamedTuple):
    camera: str
    clock: str
    serial: str


def centre_mm(setup: Setup) -> tuple[float, float]:
    """The tank's centre in the machine's coordinates."""
    width, height = setup.robot.reach.size_cm
    return -5 * width - _OVERTRAVEL_MM, -5 * height - _OVERTRAVEL_MM


class World:
    def __init__(self, setup: Setup, model: FishModel, filming: Filming) -> None:
        self._setup, self._model, self._filming = setup, model, filming
        self._origin_mm = np.array([*centre_mm(setup), 0.0])
        self.firmware = Grbl((-2 * self._origin_mm[0], -2 * self._origin_mm[1]))
        self._rng = np.random.default_rng(0)
        self._painter = Painter(setup.tank, true_calibration(setup.tank, filming.pixels), filming.body_cm, self._rng)
        self._shoal: Shoal | None = None
        self._before = self.poses = np.zeros((1, 3))  # the lure, then the fish if there is one
        self.put_fish([0.0, 0.0, 0.0], 0)  # loads the model's kernels before the clock runs
        self.advance()
        self.put_fish(None, 0)

    def put_fish(self, pose: list[float] | None, seed: int) -> None:
        """A new individual, or with None an empty tank."""
        self._shoal, self.poses = None, self.poses[:1]
        if pose is not None:
            rng = np.random.default_rng(seed)
            self._rng.bit_generator.state = rng.spawn(1)[0].bit_generator.state
            self._shoal = Shoal(self._model, self._setup.tank, 1, rng)
            self._shoal.reset(np.array([0]), np.array([[pose]]), self.poses[None])
            self.poses = np.vstack([self.poses, self._shoal.poses])
        self._before = self.poses

    def advance(self) -> None:
        self.firmware.advance(TICK_S)
        lure = ((self.firmware.position_mm - self._origin_mm) / MM_PER_UNIT)[None]
        if self._setup.robot.lure == "swivel":
            lure[0, 2] = np.angle(swivel(np.exp(1j * self.poses[0, 2]), *(lure[0, :2] - self.poses[0, :2])))
        self._before, self.poses = self.poses, lure
        if self._shoal:
            self._shoal.advance(lure)
            self.poses = np.vstack([lure, self._shoal.poses])

    def newest_frame(self, now: float) -> int:
        return int(now * self._filming.fps + 1e-6)

    def film(self, sequence: int, now: float) -> bytes:
        capture_s = sequence / self._filming.fps
        change = self.poses - self._before
        change[:, 2] = wrap(change[:, 2])
        frame = self._painter.paint(self.poses - change * (now - capture_s) / TICK_S)
        return FRAME_HEADER.pack(sequence, capture_s, *frame.shape) + frame.data


def serve(lifeline: Connection, setup: Setup, model: FishModel, filming: Filming, realtime: bool) -> None:
    """Send our `Addresses` up the lifeline, and run until its other end closes."""
    cv2.setNumThreads(1)
    world = World(setup, model, filming)
    with zmq.Context() as context, socket.create_server(("127.0.0.1", 0)) as server:
        context.linger = 0
        with context.socket(zmq.PUSH) as camera, context.socket(zmq.PAIR) as clock:
            camera.set(zmq.SNDHWM, 8)
            addresses = [f"tcp://127.0.0.1:{end.bind_to_random_port('tcp://127.0.0.1')}" for end in (camera, clock)]
            lifeline.send(Addresses(addresses[0], addresses[1], f"socket://127.0.0.1:{server.getsockname()[1]}"))
            if _hear(clock, lifeline) is not None:
                with server.accept()[0] as serial:
                    serial.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    _run(world, camera, clock, serial, lifeline, realtime)


def _run(
    world: World, camera: zmq.Socket, clock: zmq.Socket, serial: socket.socket, lifeline: Connection, realtime: bool
) -> None:
    start, filmed, received, sent = time.monotonic(), -1, 0, 0
    for tick in count():
        now = tick * TICK_S
        if filmed < world.newest_frame(now):
            filmed = world.newest_frame(now)
            if camera.poll(_PATIENCE_MS * 50, zmq.POLLOUT):  # else the tracker is dead, as the controller will find
                camera.send(world.film(filmed, now))
        clock.send(json.dumps([now, filmed, sent]).encode())
        if realtime:
            time.sleep(max(start + now + TICK_S - time.monotonic(), 0))
        orders: list[dict[str, Any]] = []
        while not (realtime or orders) or clock.poll(0):
            if (order := _hear(clock, lifeline)) is None:
                return
            orders.append(order)
        while orders and received < orders[-1]["sent"]:
            if not (data := serial.recv(orders[-1]["sent"] - received)):
                return
            world.firmware.receive(data)
            received += len(data)
        world.advance()
        for order in orders:
            if "fish" in order:
                world.put_fish(*order["fish"])
        if replies := world.firmware.transmit():
            serial.sendall(replies)
            sent += len(replies)
        if realtime and lifeline.poll():
            return


def _hear(clock: zmq.Socket, lifeline: Connection) -> dict[str, Any] | None:
    while not clock.poll(_PATIENCE_MS):
        if lifeline.poll():
            return None
    return json.loads(clock.recv())
