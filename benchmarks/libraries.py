"""One fit in each library, from the same first weights and through the same shuffles.

Each function does its imports and returns `fit(X, y)`, which gives the last epoch's mean loss, or
None if the library cannot run the case.
"""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from cases import Case

Fit = Callable[[Any, Any], float]


def estimator(library: Any, case: Case, **extra: Any) -> Any:
    warnings.simplefilter("ignore")
    kind = library.MLPRegressor if case.sizes[-1] == 1 else library.MLPClassifier
    return kind(
        hidden_layer_sizes=case.sizes[1:-1],
        activation=case.activation,
        solver=case.solver,
        batch_size=case.batch,
        learning_rate_init=case.rate,
        max_iter=case.epochs,
        n_iter_no_change=np.inf,
        tol=0,
        alpha=0,
        momentum=0,
        random_state=0,
        **extra,
    )


def deltaprop(case: Case) -> Fit | None:
    import deltaprop
    from deltaprop.engines.precision import choose_bfloat16_layers

    if case.bfloat16 and not choose_bfloat16_layers(case.sizes, case.batch, case.density < 1):
        return None  # It would be the fit in float32 again.
    precision = "bfloat16" if case.bfloat16 else None
    model = estimator(deltaprop, case, dropout=case.dropout, precision=precision, engine="native")
    return lambda X, y: model.fit(X, y).loss_


def scikit_learn(case: Case) -> Fit | None:
    from sklearn import neural_network

    model = estimator(neural_network, case)
    return None if case.dropout or case.bfloat16 else lambda X, y: model.fit(X, y).loss_


def first_weights(case: Case, random: np.random.RandomState) -> list[np.ndarray]:
    arrays = []
    for shape in pairwise(case.sizes):
        bound = ((2 if case.activation == "logistic" else 6) / sum(shape)) ** 0.5
        arrays += [
            random.uniform(-bound, bound, each).astype(case.dtype) for each in (shape, shape[1])
        ]
    return arrays


def pytorch(case: Case) -> Fit:
    import torch
    from torch.nn import functional

    torch.set_flush_denormal(True)
    autocast = partial(torch.autocast, "cpu", torch.bfloat16) if case.bfloat16 else nullcontext
    h = {"relu": torch.relu_, "tanh": torch.tanh_, "logistic": torch.sigmoid_}[case.activation]

    def batch_loss(parameters: list[Any], x: Any, y: Any) -> Any:
        for layer in range(0, len(parameters), 2):
            if layer:
                x = functional.dropout(h(x), case.dropout) if case.dropout else h(x)
            product = torch.sparse.addmm if x.is_sparse else torch.addmm
            x = product(parameters[layer + 1], x, parameters[layer])
        if case.sizes[-1] == 1:
            return functional.mse_loss(x[:, 0], y) / 2
        return functional.cross_entropy(x, y)

    def batches(X: Any, order: np.ndarray) -> Any:
        if case.density == 1:
            return torch.from_numpy(X)[order].split(case.batch)
        parts = (X[rows].tocoo() for rows in order.reshape(-1, case.batch))
        return (
            torch.sparse_coo_tensor(
                np.array(p.coords), p.data, p.shape, check_invariants=False, is_coalesced=True
            )
            for p in parts
        )

    def fit(X: Any, y: Any) -> float:
        random, order, y = np.random.RandomState(0), np.arange(case.rows), torch.from_numpy(y)
        parameters = [torch.from_numpy(a).requires_grad_() for a in first_weights(case, random)]
        if case.solver == "lbfgs":
            return lbfgs(parameters, torch.from_numpy(X), y)
        rule = torch.optim.Adam if case.solver == "adam" else torch.optim.SGD
        optimizer = rule(parameters, lr=case.rate, fused=True)
        for _ in range(case.epochs):
            random.shuffle(order)
            total = 0.0
            for inputs, targets in zip(batches(X, order), y[order].split(case.batch), strict=True):
                optimizer.zero_grad()
                with autocast():
                    loss = batch_loss(parameters, inputs, targets)
                loss.backward()
                optimizer.step()
                total += loss.item()
        return total * case.batch / case.rows

    def lbfgs(parameters: list[Any], x: Any, y: Any) -> float:
        optimizer = torch.optim.LBFGS(
            parameters,
            max_iter=case.epochs,
            max_eval=10**6,
            history_size=10,
            line_search_fn="strong_wolfe",
        )
        losses = []

        def closure() -> Any:
            optimizer.zero_grad()
            loss = batch_loss(parameters, x, y)
            loss.backward()
            losses.append(loss.item())
            return loss

        optimizer.step(closure)
        return min(losses)

    return fit


def jax_bfloat16_product() -> Callable[[Any, Any], Any]:
    """A matrix product with operands in bfloat16 and sums in float32, in both passes."""
    import jax
    from jax import numpy as jnp

    def rounded_product(a: Any, b: Any) -> Any:
        # Of the ways that we tried, rounding first and on its own is the fastest.
        a, b = jax.lax.optimization_barrier((a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)))
        return jnp.matmul(a, b, preferred_element_type=jnp.float32)

    def backward(operands: tuple[Any, Any], delta: Any) -> tuple[Any, Any]:
        x, w = operands
        return rounded_product(delta, w.T), rounded_product(x.T, delta)

    product = jax.custom_vjp(rounded_product)
    product.defvjp(lambda x, w: (rounded_product(x, w), (x, w)), backward)
    return product


def jax(case: Case) -> Fit | None:
    """An epoch is one jitted scan. The warm-up fit compiles it, so that time is left out."""
    import jax
    from jax import numpy as jnp

    if case.solver == "lbfgs" or case.density < 1:
        return None
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    h = {"relu": jax.nn.relu, "tanh": jnp.tanh, "logistic": jax.nn.sigmoid}[case.activation]

    product = jax_bfloat16_product() if case.bfloat16 else jnp.matmul

    def batch_loss(parameters: list[Any], x: Any, y: Any, step: Any) -> Any:
        for layer in range(0, len(parameters), 2):
            if layer:
                x = h(x)
            if layer and case.dropout:
                key = jax.random.fold_in(jax.random.key(layer, impl="rbg"), step)
                x = x * jax.random.bernoulli(key, 1 - case.dropout, x.shape) / (1 - case.dropout)
            x = product(x, parameters[layer]) + parameters[layer + 1]
        if case.sizes[-1] == 1:
            return jnp.mean((x[:, 0] - y) ** 2) / 2
        return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(x), y[:, None], axis=1))

    def step(state: Any, batch: Any) -> Any:
        parameters, m, v, t = state
        loss, g = jax.value_and_grad(batch_loss)(parameters, *batch, t)
        if case.solver == "sgd":
            return (jax.tree.map(lambda p, g: p - case.rate * g, parameters, g), m, v, t), loss
        t += 1
        rate = (case.rate * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)).astype(case.dtype)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        parameters = jax.tree.map(
            lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), parameters, m, v
        )
        return (parameters, m, v, t), loss

    @jax.jit(donate_argnums=0)
    def epoch(state: Any, X: Any, y: Any, order: Any) -> Any:
        state, losses = jax.lax.scan(step, state, (X[order], y[order]))
        return state, losses.mean()

    def fit(X: Any, y: Any) -> float:
        random, order = np.random.RandomState(0), np.arange(case.rows)
        start = first_weights(case, random)
        zeros = [np.zeros_like(a) for a in start if case.solver == "adam"]
        state = jax.tree.map(jnp.array, (start, zeros, zeros, 0))
        X, y = jnp.asarray(X), jnp.asarray(y)
        for _ in range(case.epochs):
            random.shuffle(order)
            state, loss = epoch(state, X, y, order.reshape(-1, case.batch).astype(np.int32))
        return float(loss)

    return fit


LIBRARIES: dict[str, Callable[[Case], Fit | None]] = {
    "deltaprop": deltaprop,
    "scikit-learn": scikit_learn,
    "PyTorch": pytorch,
    "JAX": jax,
}
