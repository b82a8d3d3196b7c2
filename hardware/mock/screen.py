"""The mock screen: a mirrored, keystoned picture under the mock tank, which lights up a little after it is drawn."""

import cmath
import math
from collections import deque
from collections.abc import Set

import cv2
import numpy as np
from pydantic import Field

from hardware.clock import now_s
from hardware.drivers.serial_port import Port
from hardware.mock.page import MockPage
from hardware.screen.messages import ORDERS, REPORTS, Command, Drawn, Scene, State, as_line
from hardware.screen.sprites import decode_png
from tracking.calibration.camera import Calibration, project
from tracking.common.settings import Settings
from tracking.tank import Tank

# The window's corners, from its top left and clockwise, in half sizes of the tank. They run anticlockwise there.
_CORNERS = ((1.16, 1.12), (-1.1, 1.2), (-1.2, -1.13), (1.24, -1.22))
_EXPOSURE_S = 0.01
_FROM_PAGE = b"<"  # starts the copy of a real page's report
_DESKTOP = 0.4  # the brightness of half of the screen, while the page is not in front


class MockScreenConfig(Settings):
    """The settings under `rig.mock.screen`."""

    refresh_hz: float = Field(60.0, ge=20, le=240)
    light_delay_s: float = Field(0.03, ge=0, le=0.5)
    dropped: float = Field(0.01, ge=0, le=0.5)  # the share of frames
    infrared: bool = False  # the camera does not see the screen


def true_view(tank: Tank) -> np.ndarray:
    """The mock screen's exact homography from the tank to its window."""
    corners_cm = np.array(_CORNERS) * tank.size_cm / 2
    window = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    return cv2.getPerspectiveTransform(corners_cm.astype(np.float32), window)


class MockScreen:
    """Takes and gives the display's bytes, like a mock robot's firmware.

    With `real_page`, it has no page of its own. It is then sent a copy of all that the rig and a browser say.
    """

    next_pose = None  # it depends on the next command

    def __init__(self, tank: Tank, config: MockScreenConfig, rng: np.random.Generator, real_page: bool = False) -> None:
        self.firmware = self
        self._config = config
        self._true_view = true_view(tank)
        self._page = None if real_page else MockPage(config.refresh_hz, config.dropped, rng)
        self._scene = Scene()
        self._page_to_tank = np.eye(3)  # from where the page means to draw, in cm, to where that is
        self._received = b""
        self._now_s = 0.0
        self._lit: deque[tuple[float, State | None]] = deque([(-math.inf, None)], maxlen=256)  # and from when
        self._pose = np.zeros(3)
        self._desktop = False
        self._pictures: np.ndarray | None = None  # the scene's, at the camera's scale

    def inject(self, faults: Set[str]) -> None:
        self._desktop = bool(faults & {"close-tab", "hide-tab", "leave-full-screen"})
        if self._page:
            self._page.inject(faults)

    def receive(self, data: bytes) -> None:
        *lines, self._received = (self._received + data).split(b"\n")
        for line in lines:
            if line.startswith(_FROM_PAGE):
                if isinstance(frame := REPORTS.validate_json(line[1:]), Drawn):
                    drawn_s = self._now_s + frame.time_s - now_s()
                    self._lit.append((drawn_s + self._config.light_delay_s, frame.state))
            else:
                self._take(ORDERS.validate_json(line))

    def transmit(self) -> bytes:
        return b"".join(map(as_line, self._page.take_reports())) if self._page else b""

    def advance(self, seconds: float) -> None:
        self._now_s += seconds
        if self._page:
            frames = self._page.advance(seconds, self._scene.blank_s)
            self._lit += [(self._now_s - ago_s + self._config.light_delay_s, frame.state) for ago_s, frame in frames]

    def place_marks(self, tank_cm: np.ndarray) -> None:
        """Stand in for a user who moves the marks onto these points."""
        if self._page:
            self._page.place_marks(project(self._true_view, tank_cm))

    @property
    def shows_lure(self) -> bool:
        return self._state(0.0) is not None

    @property
    def pose(self) -> np.ndarray:
        """Where the lure truly is in the tank, or last was. A wrong calibration moves it."""
        if state := self._state(0.0):
            x, y, heading, _ = state
            points = np.array([[x, y], [x + 0.1 * math.cos(heading), y + 0.1 * math.sin(heading)]])
            centre, nose = project(self._page_to_tank, points) @ [1, 1j]
            self._pose = np.array([centre.real, centre.imag, cmath.phase(nose - centre)])
        return self._pose

    def shine(self, frame: np.ndarray, camera: Calibration, ago_s: float = 0.0) -> None:
        """Multiply a camera's picture of the empty, white tank by what the screen showed `ago_s` ago."""
        sprites = self._scene.sprites
        if self._config.infrared:
            return
        if self._desktop:
            frame[:, : frame.shape[1] // 2] = _DESKTOP * frame[:, : frame.shape[1] // 2]
        elif self._scene.pattern:
            frame[:] = frame * self._pattern(camera, self._scene.pattern)
        elif sprites:
            if self._pictures is None:
                self._pictures = sprites.differences(camera.px_per_cm) / max(sprites.background, 1)
            states = [self._state(ago_s + share * _EXPOSURE_S) for share in (-0.5, 0.5)]
            frame[:] = cv2.convertScaleAbs(frame, alpha=max(sprites.background, 1) / 255)
            self._draw_lure(frame, camera, [state for state in states if state], len(states))

    def _take(self, order: Scene | Command) -> None:
        if isinstance(order, Scene):
            self._scene = order
            self._page_to_tank = np.linalg.solve(self._true_view, np.array(order.view or self._true_view))
            self._pictures = None
        if self._page:
            self._page.take(order)

    def _state(self, ago_s: float) -> State | None:
        lit = (state for from_s, state in reversed(self._lit) if from_s <= self._now_s - ago_s + 1e-9)
        return next(lit, None) if self._scene.view and not self._desktop else None

    def _on_screen(self, camera: Calibration, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The points (n, 2) of the window that a grid of the camera's pixels sees."""
        x, y = np.meshgrid(columns, rows)
        return project(self._true_view, camera.to_cm(np.column_stack([x.ravel(), y.ravel()]).astype(float)))

    def _pattern(self, camera: Calibration, png: str) -> np.ndarray:
        """The pattern as the camera sees it, from 0 to 1. Each pixel is sampled four times."""
        picture = np.asarray(decode_png(png), np.float32) / 255
        columns, rows = ((np.arange(2 * size) - 0.5) / 2 for size in camera.resolution)
        at = self._on_screen(camera, columns, rows) * picture.shape[::-1] - 0.5
        fine = cv2.remap(picture, *_maps(at, len(rows)), cv2.INTER_LINEAR, borderValue=0.8)
        return 0.15 + 0.85 * cv2.resize(fine, camera.resolution, interpolation=cv2.INTER_AREA)

    def _draw_lure(self, frame: np.ndarray, camera: Calibration, states: list[State], samples: int) -> None:
        """Add the lure in each of these states, for one of `samples` parts of the exposure."""
        sprites, pictures = self._scene.sprites, self._pictures
        if not states or sprites is None or pictures is None:
            return
        x, y = camera.to_image(project(self._page_to_tank, np.array([states[0][:2]])))[0].round().astype(int)
        side = pictures.shape[1]
        left, top = max(x - side, 0), max(y - side, 0)
        patch = frame[top : max(y + side, 0), left : max(x + side, 0)]
        if not patch.size:
            return
        on_screen = self._on_screen(camera, left + np.arange(patch.shape[1]), top + np.arange(len(patch)))
        page_cm = project(np.linalg.inv(self._true_view @ self._page_to_tank), on_screen) @ [1, 1j]
        light = np.ones(patch.shape, np.float32)
        for x_cm, y_cm, heading, tail in states:
            own = ((page_cm - complex(x_cm, y_cm)) * cmath.rect(side / sprites.side_cm, -heading)).conj()
            at = np.column_stack([own.real, own.imag]) + (side - 1) / 2
            light += cv2.remap(pictures[sprites.frame(tail)], *_maps(at, len(patch)), cv2.INTER_LINEAR) / samples
        patch[:] = cv2.multiply(patch, light, dtype=cv2.CV_8U)


class CopyingPort:
    """The port to a real page, which sends a copy of all that passes to a mock screen."""

    def __init__(self, page: Port, screen: Port) -> None:
        self._page = page
        self._screen = screen
        self._partial_line = b""

    def read(self, size: int = 1, /) -> bytes:
        data = self._page.read(size)
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        self._screen.write(b"".join(_FROM_PAGE + line + b"\n" for line in lines))
        return data

    def write(self, data: bytes, /) -> int | None:
        self._screen.write(data)
        return self._page.write(data)


def _maps(points: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Points (n, 2) as the two maps of `cv2.remap`."""
    x, y = points.T.reshape(2, rows, -1).astype(np.float32)
    return np.ascontiguousarray(x), np.ascontiguousarray(y)
