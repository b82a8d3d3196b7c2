"""Through the real processes, sockets and serial bytes."""

import numpy as np
import pytest

from hardware.journal import Journal, read_journal
from hardware.mock.world import Filming
from robofish.mock_rig import mock_rig
from sim.control.controller import Controller
from sim.control.leader import Leader
from sim.control.setup import Setup
from sim.fish.follow import Follow
from sim.simulator import Simulator
from sim.trials import Archive
from tracking.errors import RigError

SETUP = Setup(tank="100x100", robot={"reach": "92x92"}, task={"goals_cm": [[30, 20], [-20, -25], [-25, 25]]})
START = np.array([[0.0, 0, 0], [-20, 10, 0]])


def trial(path, setup=SETUP, seconds=20, realtime=False, fish=True, **filming):
    with mock_rig(setup, Follow(), Filming(**filming), realtime) as (rig, controls), Journal(path) as journal:
        rig.perform(rig.gantry.move_to(START[0], 20))
        journal.begin(setup, Leader().to_bytes(), "mock", "fish-1", "scripted", {})
        controls.put_fish(START[1].tolist() if fish else None, 1)
        rig.run_trial(Leader(), seconds, 5, journal)
        assert rig.gantry.state == "Idle"
    return read_journal(path)


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    path = tmp_path_factory.mktemp("rig") / "a.journal"
    trial(path)
    return path


def test_a_trial_goes_as_it_does_in_the_simulator(journal, rng):
    track, simulator = read_journal(journal), Simulator(SETUP, Follow(), Leader(), 1, rng)
    simulator.reset(np.array([0]), START[None], SETUP.robot.response.row()[None])
    for _ in range(500):
        simulator.tick()
    expected = [goal.reached_s for goal in simulator.controller.goals.log(0)]
    assert len(expected) > 2
    assert [goal.reached_s for goal in track.goals] == pytest.approx(expected, abs=0.3)
    assert (track.origin, track.complete, len(track.time_s)) == ("mock", True, 501)
    response = Archive.of(track).conditions.response
    assert response.delay_s + response.lag_s == pytest.approx(0.065, abs=0.02)


def test_lockstep_repeats_exactly(journal, tmp_path):
    assert (trial(tmp_path / "b.journal").poses == read_journal(journal).poses).all()


def test_the_logged_inputs_give_the_logged_commands(journal):
    track = read_journal(journal)
    inputs, controller = track.arrays["tick_inputs"], Controller(SETUP, Archive.of(track).load_policy(), 1)
    controller.reset(np.array([0]), inputs[0, :1], inputs[0, 1:], np.array([5]))
    for tick, command in enumerate(track.arrays["tick_command"]):
        if tick:
            controller.sense(inputs[tick, :1], inputs[tick, 1:])
        assert (controller.command()[0] == command).all()


def test_a_journal_cut_anywhere_opens_as_incomplete(journal, tmp_path, rng):
    whole = journal.read_bytes()
    for size in rng.integers(len(whole) // 50, len(whole) - 50, 5):
        (tmp_path / "cut").write_bytes(whole[:size])
        track = read_journal(tmp_path / "cut")
        assert not track.complete
        assert len(track.time_s) >= whole[:size].count(b"\n") - 1


def test_a_round_tank_a_steered_lure_and_a_faster_camera(tmp_path):
    setup = Setup(tank="circle:100", robot={"reach": "circle:90", "lure": "steered"})
    track = trial(tmp_path / "a.journal", setup, fps=30)
    velocity = np.diff(track.poses[:, 0, :2], axis=0) @ [1, 1j]
    assert len(track.goals) > 2
    assert np.median(np.cos(np.angle(velocity) - track.poses[1:, 0, 2])) > 0.9
    assert np.diff(track.time_s).min() == pytest.approx(1 / 30)


def test_real_time(tmp_path):
    setup = Setup(tank="70x70", robot={"reach": "60x60"}, task={"goal_spacing_cm": 20})
    track = trial(tmp_path / "a.journal", setup, seconds=2, realtime=True)
    assert track.complete
    assert np.ptp(track.poses[:, 0, 0]) > 2


def test_without_a_fish_no_trial_starts(tmp_path):
    with pytest.raises(RigError, match="did not find both"):
        trial(tmp_path / "a.journal", fish=False)
    assert read_journal(tmp_path / "a.journal") is None
