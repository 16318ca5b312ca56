"""Training that goes on over many calls."""

import pickle
import signal
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from numpy.testing import assert_array_equal
from sklearn.base import clone

from deltaprop import DivergenceError, MLPClassifier, MLPRegressor, Network, load
from deltaprop.engines.native import NativeEngine

X = np.random.RandomState(0).normal(size=(60, 3))
Y = X @ [1, -1, 0.5]


def small(**changes):
    return MLPRegressor(hidden_layer_sizes=6, batch_size=16, random_state=0).set_params(**changes)


@pytest.fixture(params=["in memory", "from a file"])
def later(request, tmp_path):
    """The model as the next call finds it."""

    def reloaded(model):
        model.save(tmp_path / "m")
        return load(tmp_path / "m")

    return reloaded if request.param == "from a file" else lambda model: model


def test_a_power_of_beta_may_underflow_where_numpy_is_told_to_raise():
    with np.errstate(all="raise"):
        strict = small(max_iter=2, beta_1=0.01).fit(X, Y)
    assert strict.loss_curve_ == clone(strict).fit(X, Y).loss_curve_


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"dropout": 0.2, "engine": "numpy"},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 10, "n_iter_no_change": 2},
        {
            "solver": "sgd",
            "learning_rate": "adaptive",
            "tol": 10,
            "n_iter_no_change": 1,
            "dropout": 0.2,
        },
        {"learning_rate": "cosine", "weight_decay": 0.1},
    ],
)
def test_single_epochs_add_up_to_one_fit(changes):
    whole = small(max_iter=8, **changes).fit(X, Y)
    partial, warm = clone(whole), clone(whole).set_params(max_iter=1, warm_start=True)
    for _ in range(8):
        partial = pickle.loads(pickle.dumps(partial.partial_fit(X, Y)))
        warm.fit(X, Y)
    # A warm fit runs a whole cosine of its own.
    for model in [partial] if whole.learning_rate == "cosine" else [partial, warm]:
        assert_array_equal(model.coefs_[0], whole.coefs_[0])
        assert (model.loss_curve_, model.t_, model.best_loss_) == (
            whole.loss_curve_,
            whole.t_,
            whole.best_loss_,
        )


@pytest.mark.parametrize(
    "changes", [{}, {"early_stopping": True}, {"solver": "sgd", "learning_rate": "adaptive"}]
)
def test_a_warm_fit_on_a_new_target_is_judged_afresh(changes):
    model = small(max_iter=3000, warm_start=True, learning_rate_init=0.02, **changes).fit(X, Y)
    assert model.n_iter_ < 3000
    assert model.fit(X, -Y).score(X, -Y) > 0.9


def test_the_best_loss_is_the_least_of_the_whole_curve():
    model = small(warm_start=True, max_iter=3)
    for shift, early in [(5, False), (0, True), (9, False), (7, False), (0, False)]:
        model.set_params(early_stopping=early).fit(X, Y + shift)
        assert model.best_loss_ == (None if early else min(model.loss_curve_))
    model.set_params(warm_start=False).fit(X, Y + 9)
    assert model.best_loss_ == min(model.loss_curve_)


def test_a_warm_fit_keeps_its_validation_rows(later):
    seen = []
    spy = {"scoring": lambda _, x, y: seen.append(y) or 0.0}
    model = small(max_iter=1, warm_start=True, early_stopping=True, **spy).fit(X, Y)
    later(model).set_params(**spy).fit(X, Y)
    assert_array_equal(*seen)


@pytest.mark.parametrize("schedule", ["invscaling", "cosine"])
def test_the_schedule_and_the_curve_go_on(later, schedule):
    model = small(solver="sgd", momentum=0, shuffle=False, learning_rate=schedule, max_iter=4)
    whole = clone(model).fit(X, Y)
    for _ in range(4):
        model = later(model.partial_fit(X, Y))
    assert (model.t_, model.best_loss_) == (whole.t_, whole.best_loss_)
    assert model.loss_curve_ == whole.loss_curve_


@pytest.mark.parametrize("sizes", [6, 4])
def test_a_pruned_network_trains_on_under_its_old_sizes_or_its_new(later, sizes):
    model = small().partial_fit(X, Y)
    model.coefs_ = [model.coefs_[0][:, :4], model.coefs_[1][:4]]
    model.intercepts_[0] = model.intercepts_[0][:4]
    model = later(model).set_params(hidden_layer_sizes=sizes).partial_fit(X, Y)
    assert (model.coefs_[0].shape, model.t_) == ((3, 4), 120)


@pytest.mark.parametrize("name", ["coefs_", "weights"])
@pytest.mark.parametrize("whole_list", [False, True])
def test_a_callback_may_replace_weights_as_well_as_edit_them(name, whole_list):
    def edit(progress):
        for array in getattr(progress.model, name):
            array.clip(-0.3, 0.3, out=array)

    def swap(progress):
        progress.model.predict(X)
        arrays = getattr(progress.model, name)
        arrays = list(arrays) if whole_list else arrays
        arrays[:] = [array.clip(-0.3, 0.3) for array in arrays]
        setattr(progress.model, name, arrays)

    def fitted(callback):
        model = small(max_iter=5) if name == "coefs_" else Network([3, 6, 1], seed=0)
        model.fit(X, Y, callback=callback)
        return model.predict(X)

    assert_array_equal(fitted(swap), fitted(edit))


def test_a_callback_that_resizes_a_layer_is_warned():
    def prune(progress):
        progress.model.coefs_ = [np.ones((3, 1)), np.ones((1, 1))]
        progress.model.intercepts_ = [np.ones(1), np.ones(1)]

    with pytest.warns(UserWarning, match=r"changed the layer sizes from \(3, 6, 1\) to \(3, 1"):
        small().fit(X, Y, callback=prune)


def test_a_callback_may_swap_two_layers():
    seen = []

    def swap(progress):
        coefs = progress.model.coefs_
        seen.extend([coefs[1].copy(), coefs[0].copy()])
        coefs[:2] = coefs[1], coefs[0]

    model = small(hidden_layer_sizes=(3, 3), max_iter=1).fit(X, Y, callback=swap)
    assert_array_equal(model.coefs_[:2], seen)


def test_a_memory_mapped_network_trains_on(tmp_path):
    net = Network([3, 4, 1], seed=0)
    net.fit(X, Y, 2, solver="adam")
    joblib.dump(net, tmp_path / "net")
    mapped = joblib.load(tmp_path / "net", mmap_mode="r")
    assert mapped.fit(X, Y, 2, solver="adam").loss == net.fit(X, Y, 2, solver="adam").loss


@pytest.mark.parametrize(
    "change",
    [
        {"learning_rate_init": 0.1},
        {"alpha": 1.0},
        {"beta_1": 0.1},
        {"solver": "sgd"},
        {"batch_size": 5},
        {"random_state": 9},
        {"loss": "huber"},
        {"shuffle": False},
        {"dropout": 0.5},
    ],
)
def test_a_changed_setting_takes_effect(change):
    plain = small().partial_fit(X, Y).partial_fit(X, Y)
    changed = small().partial_fit(X, Y).set_params(**change).partial_fit(X, Y)
    assert not np.array_equal(plain.coefs_[0], changed.coefs_[0])


@pytest.mark.parametrize("change", [{"hidden_layer_sizes": 7}, {"activation": "tanh"}])
def test_a_change_of_structure_is_refused_by_name(change):
    model = small().partial_fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=f"{next(iter(change))}.* has changed"):
        model.set_params(**change).partial_fit(X, abs(Y))
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("change", [{"hidden_layer_sizes": 7}, {"activation": "tanh"}])
def test_a_loaded_model_goes_on_after_a_change_of_structure_with_a_warning(change, tmp_path):
    small().partial_fit(X, Y).save(tmp_path / "m")
    with pytest.warns(UserWarning, match=f"{next(iter(change))}.* has changed"):
        model = load(tmp_path / "m").set_params(**change).partial_fit(X, abs(Y))
    assert model.t_ == 120


def test_column_names_count_until_a_new_fit_on_an_array():
    model = small(max_iter=1).fit(pd.DataFrame(X, columns=list("abc")), Y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.partial_fit(X, Y)
    model.fit(X[:, :2].copy(), Y)
    assert (model.n_features_in_, hasattr(model, "feature_names_in_")) == (2, False)
    with pytest.raises(ValueError, match=r"X has 3 features, but .* 2"):
        model.partial_fit(X, Y)


def test_a_refused_fit_leaves_the_model_as_it_was():
    model = MLPClassifier(max_iter=2).fit(X, Y > 0)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="Unknown label type"):
        model.fit(X[:, :2], Y)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("rows", [60, 200_000])
@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_comes_through_and_leaves_a_whole_epoch(rows):
    x, y = np.resize(X, (rows, 3)), np.resize(Y, rows)
    model = small(
        hidden_layer_sizes=(64, 64), batch_size=2, max_iter=10**6, n_iter_no_change=np.inf
    )

    def interrupt_soon(progress):
        if progress.epoch == 1:
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()

    with pytest.raises(KeyboardInterrupt):
        model.fit(x, y, callback=interrupt_soon)
    unbroken = clone(model).set_params(max_iter=model.n_iter_).fit(x, y)
    assert_array_equal(model.coefs_[0], unbroken.coefs_[0])
    assert model.loss_curve_ == unbroken.loss_curve_


def carry_on(progress):
    """With a callback, every epoch has its own call of the engine."""


def assert_same_fit(model, twin):
    assert (model.loss_curve_, model.n_iter_, model.t_) == (twin.loss_curve_, twin.n_iter_, twin.t_)
    for got, expected in zip(model.coefs_, twin.coefs_, strict=True):
        assert_array_equal(got, expected)


@given(
    changes=st.fixed_dictionaries(
        {
            "solver": st.sampled_from(["adam", "sgd"]),
            "learning_rate": st.sampled_from(["constant", "adaptive", "invscaling", "cosine"]),
            "batch_size": st.sampled_from([1, 16, 20, 60]),
            "max_iter": st.integers(2, 40),
            "n_iter_no_change": st.sampled_from([1, 2, 5, np.inf]),
            "tol": st.sampled_from([0, 0.003, 0.03, 10]),
            "shuffle": st.booleans(),
            "dropout": st.sampled_from([0, 0, 0.2]),
            "weight_decay": st.sampled_from([0, 0.1]),
        }
    ),
    weights=st.sampled_from([None, 1 + X[:, 0] ** 2, X[:, 0] > 1]),
)
def test_epochs_that_share_a_call_of_the_engine_equal_single_ones(changes, weights):
    model, twin = small(warm_start=True, **changes), small(warm_start=True, **changes)
    for _ in range(2):  # The second fit shows the moments, the order and the generator.
        assert_same_fit(model.fit(X, Y, weights), twin.fit(X, Y, weights, callback=carry_on))


def test_epochs_share_a_call_only_until_patience_could_run_out(monkeypatch):
    run, epochs = NativeEngine.run, []

    def counting(engine, parameters, moments, samples, order, *rest):
        epochs.append(order.size // len(X))
        return run(engine, parameters, moments, samples, order, *rest)

    monkeypatch.setattr(NativeEngine, "run", counting)
    small(tol=1e9, n_iter_no_change=4).fit(X, Y)
    assert epochs == [5, 1]  # Only the first epoch counts as progress.
    small(n_iter_no_change=np.inf, max_iter=70).fit(X, Y)
    assert epochs[2:] == [32, 32, 6]


def test_divergence_in_a_shared_call_keeps_the_epochs_before_it():
    model = small(solver="sgd", learning_rate_init=10, batch_size=60)
    twin = clone(model.set_params(random_state=np.random.RandomState(0)))
    for each, callback in [(model, None), (twin, carry_on)]:
        with pytest.raises(DivergenceError):
            each.fit(X, Y, callback=callback)
    assert 1 < model.n_iter_ < 10
    assert_same_fit(model, twin)
    assert model.random_state.rand() == twin.random_state.rand()


def test_an_epoch_of_finite_losses_has_a_finite_mean():
    # The loss grows slowly enough for a sum of the batches' losses to overflow before any of them.
    model = small(hidden_layer_sizes=(), solver="sgd", momentum=0, batch_size=30, max_iter=5000)
    model.set_params(learning_rate_init=1.8, n_iter_no_change=np.inf)
    with pytest.raises(DivergenceError):
        model.fit(X, Y)
    assert np.finfo(float).max / len(X) < model.loss_ < np.inf
    assert_same_fit(model, clone(model).set_params(max_iter=model.n_iter_).fit(X, Y))


def test_a_numpy_integer_at_its_limit_is_patience_too():
    with np.errstate(all="raise"):
        assert small(n_iter_no_change=np.int8(127), tol=1e9).fit(X, Y).n_iter_ == 129


@pytest.mark.parametrize("abandoned", [False, True])
@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_in_a_shared_call_leaves_a_whole_epoch(monkeypatch, abandoned):
    model, run, calls = small(tol=0, n_iter_no_change=3), NativeEngine.run, []
    unbroken = clone(model).set_params(max_iter=4 if abandoned else 8).fit(X, Y)

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) != 2 or not abandoned:
            run(*arguments)
        if len(calls) == 2:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(NativeEngine, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert_same_fit(model, unbroken)
    assert_same_fit(model.partial_fit(X, Y), unbroken.partial_fit(X, Y))


class AnySequenceOfCalls(RuleBasedStateMachine):
    """One model is pickled and predicts along the way; its twin does neither. They must agree."""

    @initialize(classifier=st.booleans())
    def start(self, classifier):
        self.y = np.digitize(Y, [-1, 1]) if classifier else Y
        self.extra = {"classes": [0, 1, 2]} if classifier else {}
        kind = MLPClassifier if classifier else MLPRegressor
        self.model, self.twin = (
            kind(hidden_layer_sizes=4, max_iter=3, random_state=0) for _ in range(2)
        )

    def both(self, call):
        outcomes = []
        for model in (self.model, self.twin):
            try:
                call(model)
                outcomes.append(None)
            except ValueError as error:
                outcomes.append(str(error))
        assert outcomes[0] == outcomes[1]
        refusals = ("hidden_layer_sizes has changed", "partial_fit does not support early_stopping")
        assert outcomes[0] is None or outcomes[0].startswith(refusals)

    @rule(rows=st.sampled_from([40, 60]), dtype=st.sampled_from([np.float32, np.float64]))
    def fit(self, rows, dtype):
        x, y = X[:rows].astype(dtype), self.y[:rows]
        self.both(lambda model: model.fit(x, y))
        if not self.model.warm_start:
            assert_array_equal(self.model.coefs_[0], clone(self.model).fit(x, y).coefs_[0])

    @precondition(lambda self: self.model.solver != "lbfgs")
    @rule(rows=st.sampled_from([1, 60]))
    def partial_fit(self, rows):
        self.both(lambda model: model.partial_fit(X[:rows], self.y[:rows], **self.extra))

    @rule(
        change=st.sampled_from(
            [
                *(("solver", name) for name in ("sgd", "adam", "lbfgs")),
                *(
                    (name, value)
                    for name in ("warm_start", "early_stopping", "shuffle")
                    for value in (True, False)
                ),
                *(("learning_rate", name) for name in ("adaptive", "invscaling", "cosine")),
                ("warm_start", True),
                ("learning_rate_init", 0.01),
                ("hidden_layer_sizes", 5),
                ("engine", "numpy"),
                ("n_threads", 2),
            ]
        )
    )
    def set_params(self, change):
        self.both(lambda model: model.set_params(**dict([change])))

    @rule()
    def pickle(self):
        self.model = pickle.loads(pickle.dumps(self.model))

    @precondition(lambda self: hasattr(self.model, "coefs_"))
    @rule()
    def predict(self):
        assert np.isfinite(self.model.predict(X)).all()
        assert_array_equal(self.model.coefs_[0], self.twin.coefs_[0])


TestAnySequenceOfCalls = AnySequenceOfCalls.TestCase
TestAnySequenceOfCalls.settings = settings(stateful_step_count=25)
