"""Fit AnimaRL to recordings."""
