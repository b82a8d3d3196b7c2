"""The controller: the same code for a batch of simulated tanks and for the one real tank."""
