import json

import numpy as np
import pytest

from robofish import Tank, Track, read_track, write_track
from sim.animarl.chase import demonstrate, starts


def card(folder):
    return json.loads((folder / "card.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def chases(tmp_path_factory):
    """Three animals in a round 3 cm dish at 10 Hz, as with flies, in two conditions."""
    folder, rng = tmp_path_factory.mktemp("chases"), np.random.default_rng(0)
    episodes = demonstrate(starts(160, rng), rng)
    for i in np.flatnonzero(episodes.length > 8):
        z = np.vstack([episodes.path(i)[:1] + 1e-6, episodes.path(i)])
        agents = [(name, "fish") for name in ("male 1", "male 2", "female")]
        track = Track(np.arange(len(z)) / 10, np.stack([z.real, z.imag, 0 * z.real], 2), agents, Tank.parse("circle:3"))
        if i % 3 == 2:  # another order in the file
            track = Track(track.time_s, track.poses[:, ::-1], agents[::-1], track.tank)
        write_track(track, folder / "ab"[episodes.condition[i]] / f"{i}.hdf5")
    return folder


@pytest.mark.slow
def test_three_animals_are_fitted_and_simulated_in_each_condition(robofish, chases):
    options = ["--step", 0.1, "--target", "female", "--contact-cm", 0.1, "--method", "bc", "--effort", 0.5]
    robofish(chases, "fit", "animarl", "eager=a", "waiting=b", *options, "--out", "fit")
    figures = card(chases / "fit")["figures"]
    assert figures["damping"]["female"] == pytest.approx(0.25, rel=0.1)
    assert figures["input amplitude (cm/s2)"]["male 1"] == pytest.approx(3, rel=0.05)

    robofish(chases, "what-if", "fit", "a", "--out", "answer")
    assert (chases / "answer/what-if.png").read_bytes().startswith(b"\x89PNG")
    speeds = {"eager": [], "waiting": []}
    for path in (chases / "a").iterdir():
        for condition, found in speeds.items():
            track = read_track(chases / f"answer/{path.stem}-if-{condition}.hdf5")
            assert (track.origin, track.condition) == ("simulated", condition)
            real = read_track(path)
            same = [real.agents.index(agent) for agent in track.agents]
            assert track.poses[0, :, :2] == pytest.approx(real.poses[1, same, :2])
            found.append(np.hypot(*np.diff(track.poses[:, 1, :2], axis=0).T).mean())
    assert np.mean(speeds["waiting"]) < 0.75 * np.mean(speeds["eager"])


@pytest.mark.slow
def test_one_animal_at_two_frames_a_second_without_starts_from_rest(robofish, tmp_path):
    for i in range(5):
        t = np.arange(120) / 2
        z = (40 + 5 * i) * np.exp(0.05j * t)
        poses = np.stack([z.real, z.imag, 0 * t], axis=1)[:, None]
        write_track(Track(t, poses, [("moth", "fish")], Tank.parse("200x150")), tmp_path / f"in/{i}.hdf5")
    output = robofish(
        tmp_path, "fit", "animarl", "in", "--step", "0.5", "--target", "10,0", "--effort", "0.02", "--out", "fit"
    )
    assert "moth starts from rest only 0 times" in output
    assert card(tmp_path / "fit")["settings"]["arena"]["source"] == [10, 0]
    robofish(tmp_path, "what-if", "fit", "in", "--seconds", 10, "--out", "again")
    assert read_track(tmp_path / "again/0-if-as-fitted.hdf5").time_s[-1] == 10
    robofish(tmp_path, "what-if", "zone", "in", "--out", "x", fails="not an AnimaRL model")
    robofish(tmp_path, "fit", "animarl", "in", "--method", "dqn", "--out", "x", fails="--contact-cm")
    robofish(tmp_path, "fit", "zone", "in", "--step", "1", "--out", "x", fails="zone does not take --step")
