"""Which layers train in bfloat16, for a fit that asks for it. Both engines follow this choice."""

from itertools import pairwise

from deltaprop.engines import native

LEAST_BFLOAT16_BATCH = 16
"""Each step rounds every weight afresh, which a smaller batch does not repay."""
LEAST_BFLOAT16_WIDTH = 32
"""With fewer inputs or outputs, rounding one operand takes as long as the faster products save."""
LEAST_BFLOAT16_WEIGHTS = 8_000
"""A smaller layer gains too little time to be worth any of its accuracy."""


def choose_bfloat16_layers(
    sizes: tuple[int, ...], batch_size: int, sparse_input: bool
) -> tuple[int, ...]:
    """The hidden layers that are large enough to gain, if the processor has the instructions.

    The output layer never rounds, since the loss is made from its sums. Neither does a first layer
    on sparse input, which has no matrix product.
    """
    if batch_size < LEAST_BFLOAT16_BATCH or not native.has_bfloat16():
        return ()
    return tuple(
        layer
        for layer, (inputs, outputs) in enumerate(pairwise(sizes[:-1]))
        if min(inputs, outputs) >= LEAST_BFLOAT16_WIDTH
        and inputs * outputs >= LEAST_BFLOAT16_WEIGHTS
        and not (layer == 0 and sparse_input)
    )
