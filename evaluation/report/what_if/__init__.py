"""The report of `robofish what-if`."""
