"""Layers that train in bfloat16, on each instruction set here that has it, or imitates it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from test_engines import problem, trajectory

from deltaprop.engines import native
from deltaprop.engines.interface import Controls, Rates, Samples
from deltaprop.engines.native import NativeEngine
from deltaprop.engines.numpy import NumpyEngine
from deltaprop.maths.activations import named
from deltaprop.maths.embedding import Embedding
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.maths.losses import Loss
from deltaprop.maths.optimizers import SGD, Adam
from deltaprop.training.initialisation import textbook

FLOAT32 = np.dtype(np.float32)
WITH_BFLOAT16 = [name for name in native.instruction_sets() if name.endswith(("-bf16", "amx"))]


@pytest.fixture(params=WITH_BFLOAT16)
def bfloat16_set(request, monkeypatch):
    monkeypatch.setenv("DELTAPROP_ISA", request.param)
    if not native.has_bfloat16():
        pytest.skip("this processor has AMX without AVX512-BF16")
    return request.param


def whole_numbers(sizes, rows, zeros, seed):
    """A problem whose passes add without error in float32, so that the order of a sum cannot tip
    a rounding to bfloat16. Its inputs, weights and deltas all have too many bits for bfloat16."""
    random = np.random.RandomState(seed)

    def draw(shape, large):
        small = random.randint(-1, 2, shape) * (random.uniform(size=shape) < 30 / shape[1])
        rare = random.uniform(size=shape) < large / shape[1]
        return np.where(rare, random.randint(-600, 600, shape), small).astype(FLOAT32)

    layers = tuple(map(named, ["relu"] * (len(sizes) - 2) + ["linear"]))
    net = Architecture(tuple(sizes), layers, Loss("absolute_error"))
    # One layer has large weights, since several would multiply to more than float32 holds.
    large = random.randint(len(sizes) - 1)
    weights = [draw((sizes[l + 1], sizes[l]), l == large) for l in range(len(sizes) - 1)]
    # Biases of a half keep every z off the kinks, unless it has been rounded.
    start = Parameters(weights, [np.full(units, 0.5, FLOAT32) for units in sizes[1:]])
    x = draw((rows, sizes[0]), 2) * (random.uniform(size=(rows, sizes[0])) >= zeros)
    row_weights = random.randint(1, 300, rows).astype(float)
    row_weights[-1] += 2 ** np.ceil(np.log2(row_weights.sum())) - row_weights.sum()
    return net, start, Samples(x, np.full((rows, sizes[-1]), 0.25, FLOAT32), row_weights)


@given(
    sizes=st.lists(st.sampled_from([1, 15, 33, 48, 65, 128, 131, 290]), min_size=2, max_size=3),
    outputs=st.sampled_from([1, 3]),
    rows=st.sampled_from([1, 2, 17, 64, 97, 301]),
    zeros=st.sampled_from([0, 0.9]),
    layers=st.sampled_from([(0,), (-1,), (0, -1)]),
    threads=st.integers(1, 3),
    seed=st.integers(0, 1000),
)
def test_both_engines_round_the_same_operands(
    bfloat16_set, sizes, outputs, rows, zeros, layers, threads, seed
):
    net, start, samples = whole_numbers([*sizes, outputs], rows, zeros, seed)
    layers = tuple(layer % (len(sizes) - 1) for layer in layers)
    ours = NativeEngine(net, FLOAT32, threads, bfloat16_layers=layers)
    loss, _, got = ours.loss_and_gradient(start, samples, 0)
    true_loss, _, expected = NumpyEngine(net, layers).loss_and_gradient(start, samples, 0)
    assert loss == pytest.approx(true_loss, rel=1e-5)
    for each, true in zip(got.arrays, expected.arrays, strict=True):
        assert_allclose(each, true, rtol=0, atol=1e-5 * np.abs(true).max())


def assert_follows_the_oracle(net, layers, start, *run, sharing=None):
    """The engines add in different orders, so a few operands round the other way. The native one
    must still be far nearer to the oracle than float32 is, and the same on any threads."""
    engines = [NativeEngine(net, FLOAT32, threads, sharing, layers) for threads in (1, 2, 5)]
    engines += [NumpyEngine(net, layers), NumpyEngine(net)]
    runs = [trajectory(engine, start, *run, steps=2) for engine in engines]
    alone, *together, oracle, unrounded = (np.hstack([*map(np.ravel, run[1:])]) for run in runs)
    assert_array_equal(together, [alone, alone])
    assert np.linalg.norm(alone - oracle) < np.linalg.norm(unrounded - oracle) / 5
    assert_allclose(runs[0][0], runs[-2][0], rtol=1e-4)
    return engines[1].last_plan


@pytest.mark.parametrize(
    ("sizes", "batch", "optimizer", "dropout", "sharing"),
    [
        ([54, 256, 256, 4], 64, Adam(0.8, 0.95, 1e-2), 0.0, "rows"),
        ([7, 257, 239, 1], 97, SGD(0.8), 0.3, "units"),  # Odd depths in all three products.
        ([3300, 33, 3200, 5], 33, SGD(0.8), 0.0, "rows"),  # On AMX, depths of two stretches.
        ([9, 140, 131, 3], 1301, SGD(0.8), 0.9, "units"),  # Several slices, and mostly zeros.
        ([40, 33, 18, 3], 259, SGD(0.8), 0.0, None),  # In parts, but for on AMX.
        ([16, 75, 64, 1], 32, SGD(0.8), 0.0, None),  # By halves, likewise.
        ([30, 40, 50, 2], 1, SGD(0.8), 0.0, None),  # In float32, this would go online.
    ],
)
def test_training_follows_the_oracle_on_any_number_of_threads(
    bfloat16_set, sizes, batch, optimizer, dropout, sharing
):
    output = ("linear", "huber") if sizes[-1] == 1 else ("softmax", "cross_entropy")
    hidden = ["sigmoid", "tanh"]  # Sigmoid leaves 1/2 in the padding.
    net, *case = problem(sizes, hidden, *output, 99, np.float32, 2, weighted=True)
    plan = assert_follows_the_oracle(net, (0, 1), *case, batch, optimizer, dropout, sharing=sharing)
    kernel = "amx" if "amx" in bfloat16_set else "tiles"
    assert [(layer.kernel.name, layer.bfloat16) for layer in plan.layers[:2]] == [
        (kernel, True)
    ] * 2
    assert not plan.layers[2].bfloat16


def test_layers_of_both_precisions_follow_a_sparse_one_on_threads(bfloat16_set):
    sizes, hidden = [300, 225, 225, 230, 3], ["tanh"] * 3
    net, start, samples = problem(sizes, hidden, "linear", "huber", 99, np.float32, thin=True)
    assert_follows_the_oracle(net, (1,), start, samples, 70, SGD(0.8), 0.3)
    with pytest.raises(ValueError, match="sparse layer"):
        NativeEngine(net, FLOAT32, 1, bfloat16_layers=(0,)).loss_and_gradient(start, samples, 0)


def test_an_embedding_follows_the_oracle_on_threads(bfloat16_set):
    random, embedding = np.random.RandomState(0), Embedding(15, (5,) * 20, (3,) * 10)
    layers = tuple(map(named, ["tanh", "tanh", "linear"]))
    net = Architecture((embedding.outputs, 128, 70, 3), layers, embedding=embedding)
    start = textbook(net, random)
    start.blends = [random.uniform(0.2, 1.2, units) for units in net.sizes[1:-1]]
    start.embedding = [random.normal(0, 0.3, shape) for shape in embedding.shapes]
    cells = np.hstack([random.uniform(size=(99, 55)), random.randint(3, size=(99, 10))])
    samples = Samples(cells.astype(FLOAT32), random.normal(size=(99, 3)).astype(FLOAT32))
    assert_follows_the_oracle(net, (0, 1), start.copy(FLOAT32), samples, 150, SGD(0.8), 0.2)


@pytest.mark.parametrize("value", [np.inf, np.uint32(2**31 - 1).view(np.float32), 3.4e38])
def test_a_weight_that_is_not_finite_in_bfloat16_stops_the_run(bfloat16_set, value):
    net, start, samples = problem([40, 40, 2], ["linear"], "linear", "huber", 99, np.float32)
    start.weights[0][3, 5] = value
    samples.inputs[:, 5] = 1e-30
    controls = Controls(SGD(), Rates(0.01), [1.0] * 4, [0.0] * 4)
    for engine in (NativeEngine(net, FLOAT32, 1, bfloat16_layers=(0,)), NumpyEngine(net, (0,))):
        assert engine.run(start, [], samples, np.arange(99), 99, controls) is None


def test_predictions_are_not_rounded(bfloat16_set):
    net, start, samples = problem([40, 40, 2], ["relu"], "linear", "huber", 99, np.float32)
    for rounding, plain in [
        (NativeEngine(net, FLOAT32, 1, bfloat16_layers=(0,)), NativeEngine(net, FLOAT32, 1)),
        (NumpyEngine(net, (0,)), NumpyEngine(net)),
    ]:
        assert_array_equal(*(each.predict(start, samples.inputs) for each in (rounding, plain)))


def test_the_engine_refuses_layers_that_it_cannot_round(bfloat16_set, monkeypatch):
    net, *_ = problem([40, 40, 2], ["relu"], "linear", "huber", 1, np.float32)
    with pytest.raises(ValueError, match="only a hidden layer"):
        NativeEngine(net, FLOAT32, 1, bfloat16_layers=(1,))
    with pytest.raises(ValueError, match="needs float32"):
        NativeEngine(net, np.dtype(np.float64), 1, bfloat16_layers=(0,))
    monkeypatch.setenv("DELTAPROP_ISA", "baseline")
    with pytest.raises(ValueError, match="instruction set"):
        NativeEngine(net, FLOAT32, 1, bfloat16_layers=(0,))
