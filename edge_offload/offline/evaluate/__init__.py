"""Measuring a profile on a data set."""
