"""Prediction intervals, and how they are calibrated on held-out rows."""
