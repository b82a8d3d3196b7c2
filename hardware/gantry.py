"""Driver for an XY gantry that speaks GRBL 1.1. A third axis, Z, turns a steered lure.

It never blocks: call `poll` with the time once a tick. Each tick sends one jog that lasts a tick, so that the planner
stays almost empty. That keeps the delay short, and halts the machine by itself if we die.
"""

import math
import re
from collections.abc import Callable, Generator, Iterator

import numpy as np

from hardware.devices import Port
from tracking.errors import RigError
from tracking.track import TICK_S

STATUS_S = 0.1  # GRBL takes no more than 10 requests a second
SILENCE_S = 1.0
BOOT_S = 3.0  # opening the port resets an Arduino
HOMING_S = 60.0
STOP_S = 1.0
# A jog never runs faster than its feed, so at the exact feed the time lost in every bend would add up as delay.
CATCH_UP = 1.15
MAX_QUEUED = 5  # planner blocks
MM_PER_UNIT = np.array([10.0, 10.0, 1.0])  # per cm of x and y, and per rad of the lure's heading
_STATUS, _CANCEL, _RESET = b"?", b"\x85", b"\x18"
_REPORT = re.compile(r"<(\w+)[^|]*\|([MW])Pos:([^|>]+)")


class Gantry:
    """Procedures that take several ticks are generators: advance them once after each `poll`."""

    def __init__(self, port: Port, centre_mm: tuple[float, float]) -> None:
        self._port, self._origin_mm = port, np.array([*centre_mm, 0.0])
        self._now = self._asked_s = self._heard_s = self._reported_s = -SILENCE_S
        self._text = b""
        self._unanswered = self._greeted = self._armed = False
        self._position_mm = np.full(3, np.nan)
        self._fault = ""
        self._blocks = self._queued = 0  # the planner's size is the most that was ever reported free
        self.state = ""  # as last reported: Idle, Jog, Alarm, ...
        self.velocity_cm_s = np.zeros(2)

    def position_cm(self) -> np.ndarray:
        """The last reported position, carried forward to the present. NaN until there is one."""
        return (self._position_mm - self._origin_mm)[:2] / 10 + self.velocity_cm_s * (self._now - self._reported_s)

    @property
    def heading_rad(self) -> float:
        """Of a steered lure, as last reported."""
        return float(self._position_mm[2] / MM_PER_UNIT[2])

    def poll(self, now: float) -> None:
        self._now = now
        *lines, self._text = (self._text + self._port.read(4096)).split(b"\n")
        for line in lines:
            self._hear(line.decode("ascii", "replace").strip())
        if self._armed and now - self._heard_s > SILENCE_S:
            self._fault = f"has not answered for {SILENCE_S:g} s"
        if self._fault:
            fault, self._fault, self._armed = self._fault, "", False
            raise RigError(f"the gantry {fault}")
        if self._greeted and now - self._asked_s >= STATUS_S:
            self._asked_s = now
            self._port.write(_STATUS)

    def drive(self, command: np.ndarray) -> None:
        """Move at (vx, vy, turn rate) for one tick. Skipped while the machine is behind, so no backlog builds up."""
        x, y, z = step = (command * MM_PER_UNIT * TICK_S).round(3).tolist()
        if self._queued > MAX_QUEUED:
            self._queued -= 1
        elif any(step) and not self._unanswered:
            turn = f" Z{z:.3f}" if z else ""
            self._send(f"$J=G91 G21 X{x:.3f} Y{y:.3f}{turn} F{CATCH_UP * math.hypot(*step) / TICK_S * 60:.1f}")

    def connect(self) -> Iterator[None]:
        """Wait for the banner, and home."""
        yield from self._until(lambda: self._greeted, BOOT_S)
        if not self._greeted:
            self._port.write(_RESET)
            yield from self._until(lambda: self._greeted, BOOT_S)
        if not self._greeted:
            raise RigError("no GRBL controller answers on the serial port")
        self._send("$H")
        yield from self._until(lambda: not self._unanswered, HOMING_S)
        if not (yield from self._rest(STOP_S)):
            raise RigError(f"the gantry did not finish homing; its state is {self.state or 'unknown'}")
        self._armed = True

    def move_to(self, pose: np.ndarray, speed_cm_s: float) -> Iterator[None]:
        x, y, z = pose * MM_PER_UNIT + self._origin_mm
        seconds = math.dist(pose[:2], self.position_cm()) / speed_cm_s
        turn = f" Z{z:.3f}" if self._position_mm[2] != z else ""
        self._send(f"$J=G90 G21 X{x:.3f} Y{y:.3f}{turn} F{speed_cm_s * 600:.1f}")
        yield from self._until(lambda: not self._unanswered, STOP_S)
        if not (yield from self._rest(2 * seconds + 10)) or math.dist(pose[:2], self.position_cm()) > 0.1:
            raise RigError(f"the gantry did not arrive at ({pose[0]:.1f}, {pose[1]:.1f}) cm; check its travel")

    def cancel(self) -> None:
        """Brake now. Enough by itself when only one-tick jogs are under way."""
        self._port.write(_CANCEL)

    def stop(self) -> Iterator[None]:
        """A cancel can overtake a jog that GRBL has not parsed yet, which then runs in full. So cancel twice."""
        self.cancel()
        yield from self._until(lambda: not self._unanswered, STOP_S)
        self.cancel()
        if not (yield from self._rest(STOP_S)):
            self._port.write(_RESET)
            raise RigError("the gantry did not stop when told to, and was reset")

    def _until(self, done: Callable[[], bool], seconds: float) -> Iterator[None]:
        deadline = self._now + seconds
        while not done() and self._now < deadline:
            yield

    def _rest(self, seconds: float) -> Generator[None, None, bool]:
        """Whether a report asked for from now on says Idle in time."""
        start = self._now
        while self._now < start + seconds:
            yield
            if self.state == "Idle" and self._reported_s > start:
                return not self._unanswered
        return False

    def _send(self, line: str) -> None:
        self._unanswered = True
        self._port.write(line.encode() + b"\n")

    def _hear(self, line: str) -> None:
        self._heard_s = self._now
        if line == "ok" or line.startswith("error:"):
            self._unanswered = False
            if line not in ("ok", "error:15"):  # 15: a jog beyond the soft limits, which GRBL just skips
                self._fault = f"refused a command with {line}"
        elif line.startswith("ALARM"):
            self._fault = f"raised {line}"
        elif line.lower().startswith("grbl"):
            if self._armed:
                self._fault = "restarted and lost its position"
            self._greeted = True
        elif report := _REPORT.match(line):
            if report[2] == "W":
                self._fault = "reports work positions; set $10=3, so that it reports machine positions"
            if free := re.search(r"\|Bf:(\d+)", line):
                self._blocks = max(self._blocks, int(free[1]))
                self._queued = self._blocks - int(free[1])
            position = np.array([*map(float, report[3].split(",")), 0.0])[:3]
            if report[1] == "Idle":
                self.velocity_cm_s = np.zeros(2)
            elif self._armed and self._asked_s > self._reported_s:
                self.velocity_cm_s = (position - self._position_mm)[:2] / 10 / (self._asked_s - self._reported_s)
            self.state, self._position_mm, self._reported_s = report[1], position, self._asked_s
