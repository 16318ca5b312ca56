"""Completes public docstrings from a glossary, so that a shared parameter is described once.

A glossary is text in numpydoc form, with a section of parameters and perhaps one of attributes.
A docstring describes only what is its own. `help()` and the manual then show all of it.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Documented = TypeVar("Documented")


def completed_from(glossary: str) -> Callable[[Documented], Documented]:
    """Return a decorator for a function, or for a class and the public methods that it defines."""
    shared = _sections(glossary)[1]

    def decorate(owner: Documented) -> Documented:
        _complete(owner, shared)
        for name, member in vars(owner).items():
            # A class method, and one that only some estimators have, wraps its function.
            function = member if inspect.isfunction(member) else inspect.unwrap(member)
            if inspect.isfunction(function) and not name.startswith("_"):
                _complete(function, shared)
        return owner

    return decorate


def _complete(owner: Any, shared: dict[str, str]) -> None:
    if not owner.__doc__:  # `python -OO` removes docstrings.
        return
    summary, own = _sections(owner.__doc__)
    entries = _entries(shared["Parameters"]) | _entries(own.pop("Parameters", ""))
    names = inspect.signature(owner).parameters
    attributes = [own.pop("Attributes", ""), shared.get("Attributes", "") * inspect.isclass(owner)]
    sections = {
        "Parameters": "\n".join(entries[name] for name in names if name in entries),
        "Attributes": "\n".join(attributes).strip(),
    } | own
    owner.__doc__ = summary + "".join(
        f"\n\n{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items() if text
    )


def _sections(docstring: str) -> tuple[str, dict[str, str]]:
    """Return the text before the first heading, and the text under each heading."""
    summary, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring), flags=re.M)
    return summary.strip(), dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


def _entries(section: str) -> dict[str, str]:
    """Return each parameter's line with the indented ones below it, by the parameter's name."""
    entries = re.split(r"\n(?=\S)", section)
    return {entry.partition(" :")[0].lstrip("*"): entry for entry in entries}
