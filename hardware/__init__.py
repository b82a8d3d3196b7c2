"""Cameras, robots, the bridge between their processes, the recorder and the mock rig."""
