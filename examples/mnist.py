"""Classify MNIST's digits with a 784-800-10 network.

    python examples/mnist.py FOLDER

FOLDER holds the four gzipped IDX files of LeCun, Cortes and Burges. The settings were chosen with
--validate, which scores on the last 10,000 training images and never opens the test set.
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np

from deltaprop import MLPClassifier


def read_idx(path: Path) -> np.ndarray:
    content = gzip.decompress(path.read_bytes())
    dimensions = content[3]
    shape = np.frombuffer(content, ">u4", dimensions, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)


def read_set(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    images = read_idx(folder / f"{name}-images-idx3-ubyte.gz")
    return images.reshape(len(images), -1) / np.float32(255), read_idx(
        folder / f"{name}-labels-idx1-ubyte.gz"
    )


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--validate", action="store_true")
options = parser.parse_args()

X, y = read_set(options.folder, "train")
if options.validate:
    X, X_test, y, y_test = X[:-10_000], X[-10_000:], y[:-10_000], y[-10_000:]
else:
    X_test, y_test = read_set(options.folder, "t10k")

model = MLPClassifier(
    hidden_layer_sizes=(800,),
    batch_size=128,
    max_iter=options.epochs,
    learning_rate="cosine",
    learning_rate_init=0.002,
    input_dropout=0.2,
    dropout=0.3,
    weight_decay=0.05,
    alpha=0,
    random_state=0,
    verbose=True,
)
start = time.perf_counter()
model.fit(X, y)
print(f"Trained in {time.perf_counter() - start:.0f} s on the {model.engine_} engine.")
print(
    f"{'Validation' if options.validate else 'Test'} error: {1 - model.score(X_test, y_test):.2%}"
)
