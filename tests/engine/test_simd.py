"""The vector operations give the same bits on every processor."""

import numpy as np

from skyjo_env.jit import kernel
from skyjo_env.jit.simd import LANES, dot, load


@kernel
def dots(first, second, out):
    for row in range(len(out)):
        out[row] = dot(load(first, row * LANES), load(second, row * LANES))


def test_dot_sums_in_the_order_that_the_champions_were_released_with():
    first, second = np.random.default_rng(0).normal(size=(2, 1000, LANES)).astype(np.float32)
    found = np.empty(1000, np.float32)
    dots(first, second, found)

    products = first * second
    eight = products[:, :8] + products[:, 8:]
    four = eight[:, :4] + eight[:, 4:]
    assert np.array_equal(found, (four[:, 0] + four[:, 1]) + (four[:, 2] + four[:, 3]))
