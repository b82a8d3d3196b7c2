"""Our variant of AnimaRL: a stochastic clone of the recorded behaviour, guided by DTW action values."""
