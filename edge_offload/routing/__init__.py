"""Estimators, thresholder, arbiter and the router's state machine."""
