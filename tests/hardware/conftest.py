import numpy as np
import pytest

from hardware.bridge import Poses
from hardware.feed import Feed, Tick
from hardware.guard import Safety
from hardware.journal import Journal
from hardware.lookout import Lookout, Scenery
from hardware.mock.bench import Bench
from hardware.mock.world import Staging, World
from hardware.record import read_journal
from hardware.rig import Rig
from hardware.survey import find_bearings
from hardware.trial import Phases, Trial
from hardware.whereabouts import Odometry, Whereabouts
from sim.control.leader import Leader
from sim.control.setup import Setup
from sim.fish.follow import Follow
from tracking.errors import RigError


class OneProcess(Bench):
    """The mock world, the tracker, the driver and the loop, without sockets, so that a test can see the truth."""

    def __init__(self, folder, drive="gantry", fish=None, robot=None, **staging):
        robot = {"reach": "62x62", "drive": drive} | (robot or {})
        self.setup = Setup(tank="70x70", robot=robot, task={"goals_cm": [[22, 20], [-22, -20]]})
        staging = Staging(**{"pixels": 384} | staging)
        self.world, self.path = World(self.setup, fish or Follow(), staging, 3.0), folder / "trial.journal"
        super().__init__(self.setup, self.world.machine)
        self.lookout = Lookout(Scenery(calibration=staging.calibration(self.setup.tank), tank="70x70", body_cm=3))
        where = Odometry() if drive == "differential" else Whereabouts(staging.axes)
        self.rig = Rig(self.setup, self, Feed(self, foreign=False), self.robot, where)
        self.state, self.inbox, self.frame = None, [], -1
        self.written, self.truth, self.each_tick = [], [], lambda: None

    def write(self, data):
        self.written.append((self.now, data))
        if "cable" not in self.world.faults:
            super().write(data)

    def read(self, size=0):
        return super().read() * ("cable" not in self.world.faults)

    def send(self, state):
        self.state = state

    def receive(self, timeout_s):
        messages, self.inbox = self.inbox, []
        return messages

    def wait(self):
        self.machine.advance(0.04)
        self.world.advance()
        self.now += 0.04
        self.truth.append([self.now, *self.machine.pose])
        if "stall" not in self.world.faults:
            hint = self.state and self.state.position_cm
            hint = np.add(hint, np.multiply(self.state.velocity_cm_s, 0.04)) if hint and self.rig.lure else None
            sight = self.lookout.look(self.world.film(self.now, 0), self.now, hint, self.rig.lure)
            poses = [pose if seen else None for pose, seen in zip(sight.poses.tolist(), sight.status, strict=True)]
            self.frame = round(self.now * 25)
            seen = {"poses": poses, "status": sight.status.tolist(), "intruded": sight.intruded}
            self.inbox.append(Poses(sequence=self.frame, time_s=self.now, **seen))
        self.each_tick()
        return Tick(self.now, self.frame)

    def start(self):
        self.rig.perform(self.robot.connect())
        if self.setup.robot.drive == "gantry":
            self.machine.place(np.array([-15.0, -15, 0]))
        self.rig.wait(0.5)
        find_bearings(self.rig)
        self.rig.go_to(np.array([-18, -18]))
        return self

    def trial(self, seconds, policy=None, fish=(-25, -22, 0.7), safety=None, **phases):
        """The track. What ended it early is in `error`."""

        def release():
            self.world.put_fish(fish and list(fish), 1)
            self.released_s = self.now

        policy, self.error = policy or Leader(), None
        header = {"origin": "mock", "animal": "f", "condition": "probe", "info": {"goal_seed": 5}}
        try:
            with Journal(self.path, self.setup, policy.to_bytes(), True, **header) as self.journal:
                trial = Trial(self.rig, self.journal, Phases(**phases), Safety(**safety or {}))
                trial.run(policy, 5, seconds, None, release)
        except RigError as error:
            self.error = error
        return read_journal(self.path, trial.reason)

    def speeds(self):
        """Times, and the robot's true speed."""
        truth = np.array(self.truth)
        return truth[1:, 0], np.hypot(*np.diff(truth[:, 1:3], axis=0).T) / 0.04


@pytest.fixture
def lab(tmp_path):
    return lambda *args, **options: OneProcess(tmp_path, *args, **options)
