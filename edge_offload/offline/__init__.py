"""Datasets, rewards, fitting, evaluation and reports."""
