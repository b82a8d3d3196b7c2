from robofish import LureScript


class Shuttle(LureScript):
    dt_s = 0.4

    def __init__(self):
        self.reach_cm = 12.0

    def waypoint(self, state, rng):
        return (self.reach_cm if state.time_s < 4 else -self.reach_cm), 0.0
