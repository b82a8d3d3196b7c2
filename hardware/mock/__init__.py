"""A virtual tank that gives out pixels and takes in serial bytes."""
