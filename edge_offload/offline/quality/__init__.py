"""Training the condition scores, and measuring preprocessing and calibration."""
