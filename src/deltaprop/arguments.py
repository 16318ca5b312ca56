"""Names an argument in a message as the user would give it: as a flag, or in Python."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from deltaprop.text import printable

_AS_FLAGS = ContextVar("as_flags", default=False)
_FLAG_NAMES = {
    "monotonic_cst": "increasing or --decreasing",
    "kinds": "kind",
    "pos_label": "positive",
    "sample_weight": "weight",
}
"""These parameters have a flag of another name, or two flags."""


@contextmanager
def as_flags() -> Iterator[None]:
    """Within this, messages are for the command's user."""
    token = _AS_FLAGS.set(True)
    try:
        yield
    finally:
        _AS_FLAGS.reset(token)


def argument(name: str, value: str | int | list[str] | dict[str, str] | None = None) -> str:
    """
    >>> print(argument("decimal", ","), argument("missing", ["n.d."]), argument("sheet"))
    decimal=',' missing=['n.d.'] sheet=
    >>> with as_flags():
    ...     print(argument("missing", ["no data"]), argument("header", False))
    ...     print(argument("kinds", {"age": "category"}), argument("kinds"))
    --missing 'no data' --no-header
    --kind age=category --kind
    """
    if not _AS_FLAGS.get():
        return f"{name}=" + ("" if value is None else printable(repr(value), 70))
    flag = "--" + "no-" * (value is False) + _FLAG_NAMES.get(name, name).replace("_", "-")
    if isinstance(value, dict):
        pairs = (f"{printable(key, 60)}={each}" for key, each in value.items())
        return " ".join(f"{flag} {shlex.quote(pair)}" for pair in pairs)
    if value is None or isinstance(value, bool):
        return flag
    return f"{flag} {shlex.quote(printable(value[0] if isinstance(value, list) else value, 60))}"
