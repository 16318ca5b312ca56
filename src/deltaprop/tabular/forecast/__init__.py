"""Forecasts: what a model does with rows that are later than its training data.

The networks say what the other columns do to a row. Each series then scales or shifts that by its
own level, trend and seasons. `backtest.py` learns a `Forecast`, and is the place to start reading.
"""
