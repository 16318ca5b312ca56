"""What the training benchmark fits: five workloads, and a sweep that looks for cliffs."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Case:
    name: str
    sizes: tuple[int, ...]
    """One output means regression; more, that many classes."""
    batch: int
    rows: int
    epochs: int
    solver: str = "adam"
    dtype: str = "float32"
    activation: str = "relu"
    dropout: float = 0.0
    density: float = 1.0
    zeros: float = 0.0
    """The share of a dense X that is 0."""
    rate: float = 0.001
    bfloat16: bool = False
    """Whether the products' operands are rounded to it. The weights and the optimizer are not."""

    @property
    def steps(self) -> int:
        return self.epochs * (self.rows // self.batch)

    @property
    def flops(self) -> int:
        """Of the three products; the first layer has no backward one."""
        weights = [inputs * outputs for inputs, outputs in pairwise(self.sizes)]
        return (6 * sum(weights) - 2 * weights[0]) * self.rows * self.epochs

    def data(self) -> tuple[Any, np.ndarray]:
        """Gaussian inputs, and targets from a small random network."""
        random = np.random.default_rng(0)
        shape = (self.rows, self.sizes[0])
        if self.density < 1:
            X = sparse.random_array(
                shape, density=self.density, format="csr", dtype=self.dtype, rng=random
            )
        else:
            X = random.standard_normal(shape, dtype=self.dtype)
        if self.zeros:
            X[random.random(shape) < self.zeros] = 0
        teacher = random.standard_normal((shape[1], 16), dtype=self.dtype)
        hidden = np.tanh(X @ teacher / (shape[1] * self.density) ** 0.5)
        scores = hidden @ random.standard_normal((16, self.sizes[-1]), dtype=self.dtype) / 4
        if self.sizes[-1] == 1:
            return X, scores[:, 0]
        labels = scores.argmax(axis=1)
        labels[: self.sizes[-1]] = np.arange(self.sizes[-1])  # So that every class occurs.
        return X, labels


WORKLOADS = [
    Case("online", (1, 32, 32, 1), 1, 4_000, 5, solver="sgd"),
    Case("small", (16, 64, 64, 1), 32, 16_384, 10),
    Case("default", (54, 100, 7), 200, 20_000, 25),
    Case("deep", (54, 256, 256, 256, 7), 256, 16_384, 6),
    Case("mnist", (784, 512, 256, 10), 128, 12_800, 4),
]

_BASE = Case("", (54, 128, 128, 7), 128, 8_192, 6)
SWEEP = [
    *(replace(_BASE, name=f"width {w}", sizes=(54, w, w, 7)) for w in (3, 17, 65, 255)),
    replace(_BASE, name="width 1023", sizes=(54, 1023, 1023, 7), rows=4096, epochs=2),
    replace(_BASE, name="width 2048", sizes=(54, 2048, 2048, 7), rows=1024, epochs=2),
    *(replace(_BASE, name=f"batch {b}", batch=b, rows=256 * b, epochs=3) for b in (1, 3, 16)),
    *(replace(_BASE, name=f"batch {b}", batch=b, epochs=12) for b in (1024, 4096)),
    Case("width 3, batch 1", (54, 3, 3, 7), 1, 2048, 2),
    Case("width 3, batch 4096", (54, 3, 3, 7), 4096, 32_768, 12),
    Case("width 2048, batch 1", (54, 2048, 2048, 7), 1, 32, 2),
    Case("width 2048, batch 4096", (54, 2048, 2048, 7), 4096, 4096, 1),
    Case("2000-2000-10, batch 32", (2000, 2000, 10), 32, 640, 2),
    Case("16-64-64-1, batch 200", (16, 64, 64, 1), 200, 20_000, 10),
    replace(_BASE, name="float64", dtype="float64"),
    replace(_BASE, name="tanh", activation="tanh"),
    replace(_BASE, name="sigmoid", activation="logistic"),
    replace(_BASE, name="1,000 classes", sizes=(54, 128, 128, 1000), epochs=3),
    replace(_BASE, name="dropout", dropout=0.2),
    replace(WORKLOADS[-1], name="mnist, 80% of the inputs 0", zeros=0.8, epochs=2),
    Case("sparse", (100_000, 100, 7), 200, 4000, 1, density=0.001),
    replace(_BASE, name="L-BFGS", solver="lbfgs", batch=8192, epochs=20),
    Case("L-BFGS, width 512, 256 rows", (54, 512, 512, 7), 256, 256, 20, "lbfgs"),
    Case("L-BFGS, width 1500, 64 rows", (54, 1500, 1500, 7), 64, 64, 20, "lbfgs"),
    Case("the same in float64", (54, 1500, 1500, 7), 64, 64, 20, "lbfgs", "float64"),
]

# These are also run in bfloat16, like the five workloads.
WIDE = ["width 1023", "width 2048", "1,000 classes"]
