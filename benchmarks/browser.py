"""The display's real page in Chromium, on the mock's mirrored and keystoned screen. Tests use this too."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import yaml
from PIL import Image

from hardware.clock import now_s
from hardware.mock.optics import true_calibration
from hardware.mock.screen import true_view
from hardware.screen.display import Display
from hardware.screen.driver import ScreenDriver
from hardware.screen.messages import Scene
from hardware.screen.sprites import encode_png
from robofish.lab.backends.screen import serve_display
from robofish.lab.processes import ProcessGroup
from robofish.study.folder import FILE, Study, example
from tracking.calibration.camera import project
from tracking.calibration.screen import PATTERN_MARKERS, find_pattern, fit_screen, pattern
from tracking.track import TICK_S

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
TIMEOUT_S = 60.0
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


@contextmanager
def chromium() -> Iterator["Browser"]:
    from playwright.sync_api import sync_playwright  # the quick tests run without it

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


def open_full_screen(page: "Page", url: str) -> None:
    page.goto(url)
    page.mouse.click(5, 5)


class PageRig:
    """A study's display server and driver. A thread polls the driver, as the control loop would."""

    def __init__(self, stack: ExitStack, folder: Path, **screen: Any) -> None:
        plan = yaml.safe_load(example(lure="screen"))
        plan["rig"]["screen"] = screen
        (folder / FILE).write_text(yaml.safe_dump(plan))
        self.study = Study.open(folder)
        self.true_view = true_view(self.study.config.tank)
        port, self.url = serve_display(self.study, stack, ProcessGroup(stack))
        self.display = Display(port, Scene())
        self.driver = ScreenDriver(self.display, self.study.setup)
        self.lock = threading.Lock()  # hold it to call the driver or the display, or to stop the commands
        self._done = threading.Event()
        thread = threading.Thread(target=self._poll)
        thread.start()
        stack.callback(thread.join)
        stack.callback(self._done.set)

    def _poll(self) -> None:
        while not self._done.wait(TICK_S):
            with self.lock:
                self.driver.poll(now_s())

    def wait(self, done: Any) -> bool:
        end_s = now_s() + TIMEOUT_S
        while not (result := done()) and now_s() < end_s:
            self._done.wait(0.01)
        return bool(result)

    def show(self, scene: Scene) -> None:
        with self.lock:
            self.display.show(scene)

    def calibrate(self, page: "Page") -> np.ndarray:
        """The view that is fitted to the page's own pixels, as a tilted camera sees them."""
        self.wait(lambda: not self.display.page_fault)
        picture, centres = pattern(self.display.status.window, PATTERN_MARKERS[0])
        self.show(Scene(pattern=encode_png(Image.fromarray(picture))))
        page.wait_for_selector("#pattern")
        page.evaluate("document.querySelector('#pattern').decode()")
        shot = screenshot(page)
        camera = true_calibration(self.study.config.tank, 1024, tilt_deg=6)
        to_shot = _to_pixels(shot) @ self.true_view @ camera.homography
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        seen = cv2.warpPerspective(cv2.GaussianBlur(shot, (0, 0), 1), to_shot, camera.resolution, flags=flags)
        return fit_screen(*find_pattern(seen, centres, camera), self.study.config.robot.reach)[0]

    def drawn_at(self, page: "Page", pose: np.ndarray) -> tuple[np.ndarray, float, float]:
        """Command this pose. Returns the lure's true centroid, heading and length in the tank, from a screenshot."""
        with self.lock:
            self.driver.place(pose)
        for _ in range(10):  # on a busy computer, the page may have blanked it for want of commands
            self.wait(lambda: self.display.frames and self.display.frames[-1].state == (*pose, 0))
            page.evaluate(TWO_FRAMES)
            if np.ptp(shot := screenshot(page)):
                break
        weight = np.abs(shot - np.median(shot))
        rows, columns = np.nonzero(weight)
        points = project(np.linalg.inv(_to_pixels(shot) @ self.true_view), np.column_stack([columns, rows])) @ [1, 1j]
        weight = weight[rows, columns]
        offsets = points - (centre := np.average(points, weights=weight))
        axis = np.exp(0.5j * np.angle(np.average(offsets**2, weights=weight)))
        along = (offsets / axis).real
        heading = np.angle(-axis * np.average(along**3, weights=weight))  # the tail is the long, thin end
        return np.array([centre.real, centre.imag]), float(heading), float(np.ptp(along[weight > weight.max() / 4]))


def screenshot(page: "Page") -> np.ndarray:
    return cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE)


def _to_pixels(shot: np.ndarray) -> np.ndarray:
    return np.array([[shot.shape[1], 0, -0.5], [0, shot.shape[0], -0.5], [0, 0, 1]])
