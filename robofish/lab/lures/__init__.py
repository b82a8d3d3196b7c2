"""What `calibrate` and `doctor` do for each kind of lure."""
