"""Ctrl-C, SIGTERM and the interpreter's exit, while the engine is at work."""

import signal
import subprocess
import sys
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from tables import houses

from deltaprop import MLPRegressor
from deltaprop.engines import numpy as numpy_engine
from deltaprop.training import loop


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize(
    ("number", "flag"), [(signal.SIGINT, ""), (signal.SIGTERM, ""), (signal.SIGINT, "--stream")]
)
def test_the_command_ends_cleanly_on_a_signal(tmp_path, number, flag):
    pd.concat(houses(2000), axis=1).to_csv(tmp_path / "d.csv", index=False)
    script = (
        "import signal; from deltaprop import cli\n"
        "from deltaprop.tabular.members import early_stopping as monitor\n"
        "check, calls = monitor.Monitor.check, iter(range(10**9))\n"
        "def signalling(*arguments):\n"
        f"    if next(calls) == 5: signal.raise_signal({int(number)})\n"
        "    check(*arguments)\n"
        "monitor.Monitor.check = signalling; cli.run()"
    )
    command = f"train d.csv --target price --epochs 100000 --jobs 2 {flag}".split()
    ended = subprocess.run(
        [sys.executable, "-c", script, *command], cwd=tmp_path, capture_output=True, timeout=120
    )
    assert (ended.returncode, b"Traceback" in ended.stderr) == (128 + number, False)
    assert [path.name for path in tmp_path.iterdir()] == ["d.csv"]


@pytest.mark.parametrize("work", ["model.predict(X)", "model.fit(X, X[:, 0])"])
def test_a_daemon_thread_in_the_engine_does_not_abort_the_exit(work):
    script = f"""
import threading, time, warnings, numpy as np, deltaprop
warnings.simplefilter("ignore")
X = np.random.default_rng(0).normal(size=(700, 50))
def forever():
    model = deltaprop.MLPRegressor(hidden_layer_sizes=(300, 300), max_iter=20).fit(X[:9], X[:9, 0])
    started.release()
    while True:
        {work}
started = threading.Semaphore(0)
for _ in range(3):
    threading.Thread(target=forever, daemon=True).start()
    started.acquire()
time.sleep(0.1)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_a_fit_installs_no_signal_handler(monkeypatch):
    monkeypatch.delattr(signal, "signal")
    for solver in ("adam", "lbfgs"):
        assert MLPRegressor(solver=solver, max_iter=2).fit([[0], [1]], [0, 1]).n_iter_
    monkeypatch.undo()


@pytest.mark.parametrize("engine", ["native", "numpy"])
@pytest.mark.parametrize("watched", [False, True])
def test_ctrl_c_on_any_line_of_the_loop_leaves_whole_epochs(engine, watched):
    X = np.random.default_rng(0).normal(size=(8, 2))
    model = MLPRegressor(
        hidden_layer_sizes=3, batch_size=4, max_iter=2, random_state=0, engine=engine
    )
    unbroken = {n: clone(model).set_params(max_iter=n).fit(X, X[:, 0]) for n in (1, 2)}

    def callback(progress):
        pass

    def trace(frame, event, _):
        if frame.f_code.co_filename not in (loop.__file__, numpy_engine.__file__):
            return None
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    callback.every = 1
    for line in count():  # noqa: B007
        lines, broken = count(), clone(model)
        sys.settrace(trace)
        try:
            broken.fit(X, X[:, 0], callback=callback if watched else None)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        if getattr(broken, "n_iter_", 0):
            expected = unbroken[broken.n_iter_]
            assert (broken.loss_curve_, broken.t_) == (expected.loss_curve_, expected.t_)
            assert_array_equal(broken.coefs_[0], expected.coefs_[0])
        elif hasattr(broken, "coefs_"):
            assert not any(np.array_equal(broken.coefs_[0], m.coefs_[0]) for m in unbroken.values())
    assert line > 50
