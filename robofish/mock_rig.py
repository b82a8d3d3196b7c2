"""Start the mock rig's processes and wire them together."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

import loky.backend

from hardware.bridge import Bridge, Poses
from hardware.gantry import Gantry
from hardware.mock.cables import MockCamera, MockControls
from hardware.mock.optics import true_calibration
from hardware.mock.world import Filming, centre_mm, serve
from hardware.rig import Rig
from hardware.watcher import watch
from robofish.jobs import ONE_THREAD
from sim.control.setup import Setup
from sim.fish.model import FishModel
from tracking.errors import InputError, RigError

START_S = 120.0  # the first start compiles kernels
MIN_BODY_PX = 10


@contextmanager
def mock_rig(setup: Setup, fish: FishModel, filming: Filming, realtime: bool) -> Iterator[tuple[Rig, MockControls]]:
    """A homed rig with an empty tank."""
    if setup.robot.drive != "gantry":
        raise InputError("only a gantry can run trials; a differential drive can be trained and simulated")
    calibration = true_calibration(setup.tank, filming.pixels)
    body_px = filming.body_cm * calibration.px_per_cm
    if not MIN_BODY_PX <= body_px <= filming.pixels / 8:
        raise InputError(
            f"the mock fish would be {body_px:.0f} pixels long; expected {MIN_BODY_PX} to {filming.pixels // 8}. "
            "Change rig.mock.pixels or rig.mock.body_cm"
        )
    with ExitStack() as stack:
        world = stack.enter_context(_process(serve, setup, fish, filming, realtime))
        bridge = stack.enter_context(Bridge(Poses))
        addresses = _greeting(world, "mock world")
        camera = MockCamera(addresses.camera, not realtime)
        tracker = stack.enter_context(_process(watch, camera, calibration, setup.tank, filming.body_cm, bridge.address))
        _greeting(tracker, "tracker")
        controls = stack.enter_context(MockControls(addresses, not realtime))
        rig = Rig(setup, controls, bridge, Gantry(controls, centre_mm(setup)))
        rig.perform(rig.gantry.connect())
        yield rig, controls


@contextmanager
def _process(target: Callable[..., None], *args: Any) -> Iterator[Connection]:
    """The child gets one end of a pipe, and ends by itself when ours closes, even if we are killed."""
    context = loky.backend.get_context("loky")
    ours, theirs = context.Pipe()
    process = context.Process(target=_child, args=(target, theirs, *args), env=ONE_THREAD)
    process.start()
    theirs.close()
    try:
        yield ours
    except RigError:
        with suppress(EOFError, OSError):
            if ours.poll():  # the child's own account of the failure says more than its silence
                raise ours.recv() from None
        raise
    finally:
        ours.close()
        process.join(1)
        process.terminate()


def _child(target: Callable[..., None], lifeline: Connection, *args: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent first stops the robot, then ends us
    with suppress(ConnectionError):
        try:
            target(lifeline, *args)
        except InputError as error:
            lifeline.send(error)


def _greeting(lifeline: Connection, name: str) -> Any:
    with suppress(EOFError):
        if lifeline.poll(START_S):
            if isinstance(message := lifeline.recv(), InputError):
                raise message
            return message
    raise RigError(f"the {name} did not start")
