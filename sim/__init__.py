"""Fish models, robot motion, the goal task and training. `sim.control` also runs at the tank."""
