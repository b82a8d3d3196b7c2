"""The emulator against timings of the real GRBL 1.1h firmware (2000 mm/s^2), and our driver against the emulator."""

import numpy as np
import pytest

from hardware.gantry import Gantry
from hardware.mock.grbl import Grbl
from tracking.errors import RigError


def ask(firmware, data, seconds=0.01):
    firmware.receive(data)
    firmware.advance(seconds)
    return firmware.transmit()


@pytest.fixture
def homed():
    firmware = Grbl((2000, 2000))
    ask(firmware, b"", 2)
    ask(firmware, b"$H\n", 1.1)
    ask(firmware, b"$J=G90 X-1000 Y-1000 F24000\n", 5)
    return firmware


def stream(firmware, mm_s, jogs):
    """One 40 ms jog every 40 ms. Gives x every 5 ms."""
    x = []
    for i in range(8 * jogs):
        ask(firmware, b"" if i % 8 else f"$J=G91 X{mm_s * 0.04} F{abs(mm_s) * 60}\n".encode(), 0.005)
        x.append(firmware.position_mm[0])
    return np.array(x)


@pytest.mark.parametrize(("mm_s", "turn_ms", "stop_mm"), [(100, 93, 6.6), (200, 140, 18.5)])
def test_timing_matches_the_firmware(homed, mm_s, turn_ms, stop_mm):
    assert (stream(homed, mm_s, 30)[-1] + 1000) / 1.2 == pytest.approx(mm_s, rel=0.1)
    assert 5 * (stream(homed, -mm_s, 30).argmax() + 1) == pytest.approx(turn_ms, abs=15)
    before = homed.position_mm[0]
    ask(homed, b"\x85", 1)
    assert before - homed.position_mm[0] == pytest.approx(stop_mm, rel=0.1)


def test_it_boots_deaf_and_locked():
    firmware = Grbl((200, 200))
    assert ask(firmware, b"?$X\n", 1.9) == b""
    assert b"Grbl 1.1h" in ask(firmware, b"", 0.2)
    assert ask(firmware, b"$J=G91 X1 F100\n") == b"error:8\r\n"


@pytest.mark.parametrize(
    ("line", "reply"),
    [
        (b"", b"ok"),
        (b"$J=X1", b"error:22"),
        (b"$J=X5 F9", b"error:15"),
        (b"$J=M3 F9", b"error:16"),
        (b"$J=Xx", b"error:2"),
    ],
)
def test_replies(homed, line, reply):
    assert ask(homed, line + b"\n") == reply + b"\r\n"


def test_a_cancel_overtakes_an_unparsed_jog(homed):
    ask(homed, b"$J=G91 X100 F6000\n\x85", 2)
    assert homed.position_mm[0] == pytest.approx(-900)


class Wired:
    """The driver on the emulator, with replies that arrive in pieces of `piece` bytes a tick."""

    def __init__(self, piece=45):
        self.piece = piece
        self.firmware, self.now, self.pending = Grbl((1000, 1000)), 0.0, b""
        self.gantry = Gantry(self, (-500, -500))
        self.perform(self.gantry.connect())
        self.perform(self.gantry.move_to(np.zeros(3), 20))

    def write(self, data):
        self.firmware.receive(data)

    def read(self, size):
        self.pending += self.firmware.transmit()
        data, self.pending = self.pending[: self.piece], self.pending[self.piece :]
        return data

    def tick(self):
        self.firmware.advance(0.04)
        self.now += 0.04
        self.gantry.poll(self.now)

    def perform(self, procedure):
        self.tick()
        for _ in procedure:
            self.tick()


def test_the_gantry_keeps_up_through_a_minute_of_bends():
    rig, asked = Wired(piece=1000), np.zeros(3)
    for t in np.arange(1500) * 0.04:
        command = np.array([15 * np.cos(2 * t), 12 * np.sin(3 * t), 1.0])
        rig.gantry.drive(command)
        asked += command * 0.04
        rig.tick()
    assert np.hypot(*(np.array(rig.firmware.position_mm[:2]) / 10 + 50 - asked[:2])) < 20 * 0.1


def test_a_stop_beats_the_cancel_race():
    rig = Wired()
    next(rig.gantry.move_to(np.array([40, 0, 0]), 20))
    for _ in rig.gantry.stop():
        rig.tick()
    assert rig.gantry.state == "Idle"
    assert rig.gantry.position_cm()[0] < 2


def test_a_restart_or_silence_is_a_fault():
    rig = Wired()
    rig.firmware.receive(b"\x18")
    with pytest.raises(RigError, match="restarted"):
        rig.perform(range(3))
    rig = Wired()
    rig.firmware.receive = lambda data: None
    with pytest.raises(RigError, match="not answered"):
        rig.perform(range(30))
