"""Tracks in, numbers out: metrics, gaps, the ranking and the report."""
