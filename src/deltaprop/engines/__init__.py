"""The engines, and the choice between them."""

from functools import cache
from typing import Any

import numpy as np

from deltaprop import checks
from deltaprop.engines import native
from deltaprop.engines.interface import Engine
from deltaprop.engines.numpy import NumpyEngine
from deltaprop.errors import EngineWarning, warn
from deltaprop.maths.activations import BuiltIn
from deltaprop.maths.layers import Architecture


def check_choice(engine: object, n_threads: object) -> None:
    checks.choice("engine", engine, ("auto", "native", "numpy"))
    if n_threads is not None:
        checks.integer("n_threads", n_threads, 1, 1024)


def make_engine(
    architecture: Architecture,
    dtype: np.dtype[Any],
    engine: str = "auto",
    n_threads: int | None = None,
    training: bool = False,
    bfloat16_layers: tuple[int, ...] = (),
) -> Engine:
    check_choice(engine, n_threads)
    built_in = all(isinstance(h, BuiltIn) for h in architecture.activations)
    built_in &= architecture.loss.is_built_in
    if engine == "native" and not built_in:
        raise ValueError(
            "engine='native' has only the built-in activations and losses. Use engine='auto'."
        )
    if engine == "numpy" or not built_in:
        return NumpyEngine(architecture, bfloat16_layers)
    if not native.unavailable:
        return native.NativeEngine(architecture, dtype, n_threads, bfloat16_layers=bfloat16_layers)
    if engine == "native":
        raise RuntimeError(f"engine='native' is not available: {native.unavailable}.")
    if training:
        _say_once_that_it_is_slower()
    return NumpyEngine(architecture, bfloat16_layers)


@cache
def _say_once_that_it_is_slower() -> None:
    warn(
        "deltaprop is training on its NumPy engine, which gives the same results but is several "
        f"times slower. The native engine is not available: {native.unavailable}.",
        EngineWarning,
    )
