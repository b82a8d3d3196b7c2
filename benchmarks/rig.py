"""The live loop on the mock rig: python benchmarks/rig.py [latency] [lockstep] [memory] [ordinary]"""

import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import yaml

from robofish.lab.desk import Desk
from robofish.lab.lists import Fish
from robofish.lab.logbook import Slot
from robofish.lab.rigging import open_rig
from robofish.lab.running import Session
from robofish.names import shipped
from robofish.study import FILE, Study, example
from sim.control.leader import Leader
from sim.control.policy import Policy, policy_from_bytes
from tracking.track import Track

NETWORK = policy_from_bytes((shipped("cnn") / "policy.safetensors").read_bytes(), "cnn")


@contextmanager
def mock_session(policy: Policy, seconds: float, realtime: bool = False, **changes: object) -> Iterator[Session]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, FILE).write_text(yaml.safe_dump(yaml.safe_load(example()) | changes))
        with open_rig(study := Study.open(Path(folder)), realtime) as rigging:
            (desk := Desk(attended=False)).start_up(rigging)
            yield Session(study, rigging, desk, {"probe": policy}, seconds)


def trial(session: Session, number: int = 0) -> Track:
    session.run(Slot(number, "probe", f"trial-{number}", Fish(str(number), {})), "probe")
    return session.last


def rig(video_px: int = 1024, **mock: object) -> dict:
    return {"body_cm": 3, "video_px": video_px, "mock": {"fish": "zone"} | mock}


def latency() -> None:
    with mock_session(NETWORK, 40, realtime=True, rig=rig(pixels=2048, flaws=True)) as session:
        health = trial(session).info["health"]
    print("Real time, 2048 px, video at 1024 px: frame in hand to serial write, median and 99th percentile in ms:")
    print(health["latency_ms"], {name: count for name, count in health.items() if name.endswith(("dropped", "holds"))})


def lockstep() -> None:
    for video_px in (0, 512):
        with mock_session(NETWORK, 120, rig=rig(video_px)) as session:
            start_s, start_rig_s = time.perf_counter(), session.rigging.rig.now
            trial(session)
            pace = (session.rigging.rig.now - start_rig_s) / (time.perf_counter() - start_s)
        print(f"Lockstep, 512 px, {'with' if video_px else 'without'} video: {pace:.1f} times real time")


def resident_mb() -> list[float]:
    """Of this process and of its children (Linux)."""
    own = Path("/proc/self")
    children = [pid for task in own.glob("task/*/children") for pid in task.read_text().split()]
    rig_processes = [p for pid in children if b"LokyProcess" in ((p := Path("/proc", pid)) / "cmdline").read_bytes()]
    return [round(int((path / "statm").read_text().split()[1]) * 4096 / 1e6, 1) for path in (own, *rig_processes)]


def memory() -> None:
    with mock_session(NETWORK, 3600, rig=rig(256)) as session:
        loop, start_s = session.rigging.rig, session.rigging.rig.now

        def sample() -> None:
            for minute in (5, 30, 60):
                while loop.now < start_s + 60 * minute:
                    time.sleep(0.02)
                print(f"After {minute} minutes, MB in the controller, the mock world and the tracker:", resident_mb())

        threading.Thread(target=sample, daemon=True).start()
        trial(session)


def ordinary() -> None:
    for drive in ("gantry", "differential"):
        robot = {"reach": "92x92", "drive": drive}
        with mock_session(Leader(), 600, robot=robot, rig=rig(0, flaws=True, fish="cnn")) as session:
            track = trial(session)
        apart = np.hypot(*(track.poses[track.arrays["tick_frame"], 0] - track.arrays["tick_robot"])[:, :2].T)
        print(
            f"Ten minutes with every flaw, {drive}: complete {track.complete}, {track.info['health']['holds']} holds, "
            f"{len(track.goals) - 1} goals; lure and robot at most {np.nanmax(apart):.1f} cm apart"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("latency", "lockstep", "memory", "ordinary"):
        globals()[part]()
