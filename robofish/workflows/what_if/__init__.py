"""`robofish what-if`: the same animals, from the same start, in each condition, and whether to trust the answer."""
