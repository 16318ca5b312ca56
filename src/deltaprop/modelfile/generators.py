"""A random generator's state as a file holds it."""

from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np

GeneratorState: TypeAlias = Annotated[
    list[Annotated[int, msgspec.Meta(ge=0, lt=2**32)]],
    msgspec.Meta(min_length=625, max_length=625),
]
"""The Mersenne Twister's 624 words, and then its position among them."""


def state_of(random: np.random.RandomState) -> GeneratorState | None:
    """The generator's state, or None if it is no Mersenne Twister."""
    state: Any = random.get_state(legacy=False)["state"]
    return [*state["key"].tolist(), state["pos"]] if "pos" in state else None


def generator_at(state: GeneratorState) -> np.random.RandomState:
    *key, position = state
    random = np.random.RandomState()
    random.set_state(("MT19937", np.array(key, np.uint32), min(position, 624), 0, 0.0))
    return random
