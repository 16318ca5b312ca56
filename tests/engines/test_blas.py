"""BLAS's threads, and its rounding, leave no mark."""

from contextlib import ExitStack
from itertools import permutations

import pytest
from threadpoolctl import ThreadpoolController

from deltaprop.engines.threads import one_blas_thread


@pytest.mark.parametrize("leaving_order", list(permutations(range(3))))
def test_overlapping_blocks_hold_one_thread_until_the_last_has_left(leaving_order):
    with one_blas_thread():
        blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("This BLAS does not let its threads be set.")
    with blas.limit(limits=2):
        blocks = [ExitStack() for _ in leaving_order]
        for block in blocks:
            block.enter_context(one_blas_thread())
        for leaving in leaving_order:
            assert ThreadpoolController().select(user_api="blas").info()[0]["num_threads"] == 1
            blocks[leaving].close()
        assert {library["num_threads"] for library in blas.info()} == {2}
