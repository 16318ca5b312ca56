"""Reads files and frames into cells, and writes tables. columns/ says what a cell means."""
