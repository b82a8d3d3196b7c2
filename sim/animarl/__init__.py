"""AnimaRL (Fujii et al. 2025): deep Q-learning that imitates recorded animals through a DTW pseudo-reward."""
