"""Open a study's devices, start its processes, and wire them together."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from hardware import gantry, wheels
from hardware.bridge import Bridge
from hardware.camera import PROPERTIES, Frames, Newest, OpenCVCamera
from hardware.devices import Camera, Robot
from hardware.feed import DEAD_PEER_S, Clock, Feed, WallClock
from hardware.lookout import Scenery
from hardware.mock.cables import Lockstep, MockFrames, Net
from hardware.mock.machines import CHASSIS
from hardware.mock.stage import Stage
from hardware.mock.world import World
from hardware.port import Port, open_port
from hardware.rig import Rig
from hardware.watcher import Watcher
from hardware.whereabouts import Odometry, Whereabouts
from robofish.lab.calibrations import Calibrations
from robofish.lab.processes import Child
from robofish.plugins import find_plugin
from robofish.study import Study
from sim.fish.model import FishModel
from tracking.errors import InputError, RigError, describe

MIN_BODY_PX = 10
FIRST_FRAME_S, SETTLE_S = 30.0, 2.0
_Device = TypeVar("_Device", Camera, Robot)


@dataclass
class Rigging:
    rig: Rig
    scenery: Scenery | None  # None if the tracker is not ours
    net: Net | None  # of a mock rig

    def await_tracker(self) -> None:
        rig = self.rig
        if not rig.wait(FIRST_FRAME_S, lambda: rig.feed.latest):
            raise RigError(f"no poses have come in {FIRST_FRAME_S:g} s; check the camera, or start the tracker")


def scenery_of(study: Study) -> Scenery:
    plan, calibration = study.plan.rig, Calibrations(study).camera()
    body_px = plan.body_cm * calibration.px_per_cm
    if not MIN_BODY_PX <= body_px <= min(calibration.resolution) / 8:
        raise InputError(
            f"a fish would be {body_px:.0f} pixels long; expected {MIN_BODY_PX} to {min(calibration.resolution) // 8}. "
            "Check rig.body_cm and the camera's resolution"
        )
    shared = {"calibration": calibration, "tank": study.plan.tank, "body_cm": plan.body_cm}
    return Scenery(light=plan.light_animals, masks=plan.masks, **shared)


@contextmanager
def open_rig(study: Study, realtime: bool = False, calibrating: bool = False) -> Iterator[Rigging]:
    """Nothing has moved yet. While `calibrating`, a gantry's axes need not be known."""
    plan, setup = study.plan.rig, study.setup
    lockstep, wheeled = bool(plan.mock) and not realtime, setup.robot.drive == "differential"
    scenery = scenery_of(study) if plan.mock or plan.camera else None
    where = Odometry() if wheeled else Whereabouts(None if calibrating else Calibrations(study).axes())
    children: list[Child] = []

    def check() -> None:
        for child in children:
            child.check()

    with ExitStack() as stack:
        if plan.bridge:
            bridge = stack.enter_context(Bridge("controller", plan.bridge.address, _keys(study)))
        else:
            bridge = stack.enter_context(Bridge("controller"))
        if study.hidden:
            job = study, study.hidden.model, realtime
            children.append(stack.enter_context(Child("mock world", _stage, *job)))
        if not plan.bridge:
            children.append(tracker := stack.enter_context(Child("tracker", _watch, study, bridge.address, lockstep)))
            addresses = children[0].greeting() if plan.mock else None
            tracker.lifeline.send(addresses and addresses.camera)
            tracker.greeting()
        feed, net = Feed(bridge, foreign=bool(plan.bridge), check=check), None
        clock: Clock = WallClock(feed)
        if plan.mock:
            assert addresses is not None
            net = stack.enter_context(Net(addresses.orders, lockstep))
            port: Port = stack.enter_context(open_port(addresses.serial, gantry.BAUD, DEAD_PEER_S * lockstep))
            if lockstep:
                clock = port = Lockstep(net, port, check)
            robot = wheels.Wheels(port, CHASSIS) if wheeled else gantry.Gantry(port, setup.robot)
        rig = Rig(setup, clock, feed, robot if plan.mock else _real_robot(study, stack), where)
        gc.freeze()
        stack.callback(gc.unfreeze)
        yield Rigging(rig, scenery, net)


def _keys(study: Study) -> Path | None:
    bridge = study.plan.rig.bridge
    return study.folder / bridge.keys if bridge and bridge.keys else None


def _real_robot(study: Study, stack: ExitStack) -> Robot:
    plan, limits = study.plan.rig.robot, study.plan.robot
    assert plan is not None
    if plan.port is None:
        return stack.enter_context(_plugged_in(str(plan.plugin), Robot, "robots", study, plan.options))  # type: ignore[type-abstract]
    if limits.drive == "gantry":
        return gantry.Gantry(stack.enter_context(open_port(plan.port, plan.baud or gantry.BAUD)), limits)
    chassis = wheels.Chassis.parse(
        plan.model_dump(include={"ticks_per_cm", "track_cm"}, exclude_none=True), "rig.robot"
    )
    return wheels.Wheels(stack.enter_context(open_port(plan.port, plan.baud or wheels.BAUD)), chassis)


def real_camera(study: Study) -> Frames:
    if (plan := study.plan.rig.camera) is None:
        raise InputError(f"{study.folder} has no camera; set rig.camera")
    if plan.source is None:
        return Newest(_plugged_in(str(plan.plugin), Camera, "cameras", study, plan.options), SETTLE_S)  # type: ignore[type-abstract]
    return Newest(OpenCVCamera(plan.source, **plan.model_dump(include=set(PROPERTIES))), SETTLE_S)


def _plugged_in(name: str, base: type[_Device], group: str, study: Study, options: dict[str, object]) -> _Device:
    kind = find_plugin(name, base, group, study.folder)
    try:
        return kind(**options)
    except Exception as error:
        raise InputError(f"cannot make {name} with the options {options}: {describe(error)}") from error


def watch(study: Study, address: str, camera: Frames, lockstep: bool = False) -> Watcher:
    plan, keys = study.plan.rig, _keys(study)
    return Watcher(camera, scenery_of(study), address, keys, lockstep, study.trials, plan.video_px, plan.fps or 0)


def _watch(lifeline: Connection, study: Study, address: str, lockstep: bool) -> None:
    mock_camera = lifeline.recv()
    camera = MockFrames(mock_camera) if mock_camera else real_camera(study)
    watch(study, address, camera, lockstep).run(lambda: lifeline.send("ready"), lifeline.poll)


def _stage(lifeline: Connection, study: Study, fish: FishModel, realtime: bool) -> None:
    plan = study.plan.rig
    assert plan.mock is not None
    Stage(World(study.plan.setup, fish, plan.mock, plan.body_cm), realtime).run(lifeline.send, lifeline.poll)
