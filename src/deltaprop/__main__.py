"""`python -m deltaprop`."""

from deltaprop.cli import run

run()
