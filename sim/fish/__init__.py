"""Fish models, and the shoal that runs any of them on the 25 Hz clock."""
