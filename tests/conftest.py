import os
import shlex
import signal

import pytest
from hypothesis import HealthCheck, settings
from systems import left_closed

from deltaprop.cli import main
from deltaprop.engines import native

os.environ["MPLBACKEND"] = "agg"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("seeded"), max_examples=1500, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


def pytest_sessionstart():
    if native.unavailable:
        pytest.exit(f"The tests need the native engine: {native.unavailable}", returncode=1)


# One that only adds bfloat16 has nothing else to show. engines/test_bfloat16.py runs those.
@pytest.fixture(params=[name for name in native.instruction_sets() if not name.endswith("-bf16")])
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("DELTAPROP_ISA", request.param)
    return request.param


@pytest.fixture
def ctrl_c():
    """Lets Ctrl-C through, which a shell's background job ignores. A fit must leave it so."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        with pytest.raises(SystemExit) as caught, left_closed(tmp_path):
            main(shlex.split(command))
        printed = capsys.readouterr()
        assert caught.value.code == status, printed.err
        return printed

    return run
