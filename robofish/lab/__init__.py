"""A day at the tank: calibrating, checking and running a study's rig, real or mock."""
