"""`deltaprop demo`."""

import csv
import tempfile
from contextlib import chdir
from pathlib import Path

import typer

from deltaprop.cli import console

COMMANDS = (
    "train wines.csv --target cultivar -o wines.model",
    "inspect wines.model",
    "evaluate wines.model test.csv",
    "predict wines.model new.csv --keep alcohol",
)


def demo(context: typer.Context) -> None:
    """Train, inspect, evaluate and predict on scikit-learn's bundled wine data."""
    import numpy as np
    from sklearn.datasets import load_wine

    wines = load_wine()
    rows = [
        [*wines.data[i].tolist(), "ABC"[wines.target[i]]]
        for i in np.random.default_rng(0).permutation(len(wines.data))
    ]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, part in (
            ("wines.csv", rows[:130]),
            ("test.csv", rows[130:]),
            ("new.csv", rows[-3:]),
        ):
            with Path(name).open("w", newline="") as file:
                csv.writer(file).writerows([[*wines.feature_names, "cultivar"], *part])
        for command in COMMANDS:
            console.say("", f"$ deltaprop {command}")
            context.find_root().command.main(command.split(), standalone_mode=False)
            print(end="", flush=True)
