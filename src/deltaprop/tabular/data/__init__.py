"""Frames, files and Dask partitions as one kind of source, and what one pass learns of them."""
