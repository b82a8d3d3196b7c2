"""Fit fish models to recordings, by the statistics of their own rollouts."""
