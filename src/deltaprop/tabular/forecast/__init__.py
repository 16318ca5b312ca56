"""Forecasts: what a model does with rows that are later than its training data.

The networks say what the other columns do to a row. Each series then scales or shifts that by its
own level, trend and seasons. Start reading at `forecast.py`, which is what a model keeps.

A fit finds the `Timeline`, runs the `Backtest`, and has a `Forecaster` learn the forecast. Both of
those learn series in `series_fit.py`, by a `decomposition` whose `trend` is chosen by `replay`.
"""
