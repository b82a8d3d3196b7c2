"""What the rig and the display say to each other, as lines of JSON. All times are on the rig's clock."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter

from hardware.screen.sprites import Sprites
from tracking.calibration.screen import Homography, Window
from tracking.track import TICK_S

COAST_S = 2 * TICK_S  # the lure moves on for this long after a command, so that a late one makes no jerk
BLANK_S = 0.25  # and vanishes after this long
MAX_REPORT_BYTES = 4096
State = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]  # x, y in cm; heading in rad; the tail's beats
_Point = tuple[FiniteFloat, FiniteFloat]


class Mark(BaseModel):
    """A cross for the user to move onto a known point of the tank."""

    label: str
    at: _Point  # where it starts, as shares of the window's width and height


class Scene(BaseModel):
    """What the display is to show: a lure, or during calibration a pattern or marks."""

    kind: Literal["scene"] = "scene"
    sprites: Sprites | None = None
    view: Homography | None = None  # from the tank to the window
    pattern: str | None = None  # a PNG in base 64, to fill the window
    marks: list[Mark] = []
    coast_s: float = COAST_S
    blank_s: float = BLANK_S


class Command(BaseModel):
    """The lure's state at `time_s`, or None for no lure, and how it changes from then on."""

    kind: Literal["command"] = "command"
    time_s: float
    state: State | None
    rates: State = (0, 0, 0, 0)

    def state_at(self, time_s: float) -> State | None:
        if self.state is None:
            return None
        elapsed_s = min(time_s - self.time_s, COAST_S)
        x, y, heading, tail = (value + rate * elapsed_s for value, rate in zip(self.state, self.rates, strict=True))
        return x, y, heading, tail


class Drawn(BaseModel):
    """One frame that the display drew."""

    kind: Literal["drawn"] = "drawn"
    time_s: FiniteFloat
    state: State | None
    command_s: FiniteFloat  # the time of the command that it followed


class PageStatus(BaseModel):
    """Sent when the page connects, and whenever any of this changes."""

    kind: Literal["status"] = "status"
    browser: str  # a random name that the browser keeps
    window: Window
    full_screen: bool
    hidden: bool
    awake: bool  # whether it keeps the screen from sleeping


class PlacedMarks(BaseModel):
    """Where the user has put the marks."""

    kind: Literal["marks"] = "marks"
    at: list[_Point]


class LinkEvent(BaseModel):
    """From the web server: the page has come or gone, or a second one was turned away."""

    kind: Literal["link"] = "link"
    event: Literal["opened", "closed", "lost", "refused"]


Report = Drawn | PageStatus | PlacedMarks | LinkEvent
REPORTS: TypeAdapter[Report] = TypeAdapter(Annotated[Report, Field(discriminator="kind")])
ORDERS: TypeAdapter[Scene | Command] = TypeAdapter(Annotated[Scene | Command, Field(discriminator="kind")])


def as_line(message: BaseModel) -> bytes:
    return message.model_dump_json().encode() + b"\n"
