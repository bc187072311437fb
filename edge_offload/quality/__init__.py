"""Condition scores, preprocessing, calibration and tiers."""
