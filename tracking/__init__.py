"""Tanks, tracks, their file formats, calibration and the video tracker."""
