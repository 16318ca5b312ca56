"""Fully connected feed-forward networks: readable, fast on a CPU, and accurate on raw tables.

The names in `__all__`, `deltaprop.plot` and the command are public. All else is internal.
"""

import lazy_loader

__version__ = "0.2.0"

# __init__.pyi lists the names. Each is imported on first use: scikit-learn alone takes a second.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "plot"]
