"""Fitting a profile, step by step."""
