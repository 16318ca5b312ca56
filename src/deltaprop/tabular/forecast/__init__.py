"""Backtests, and what a model does with rows that are later than its training data."""
