"""The Tabular estimators. fit.py is the whole fit, and each folder does one of its jobs."""
