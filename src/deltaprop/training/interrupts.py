"""Makes an epoch and its bookkeeping all or nothing under Ctrl-C."""

import signal
import threading
from types import FrameType
from typing import Any, Self, final


@final
class Interrupts:
    """While `holding`, Ctrl-C waits for the next `deliver`, which engines call as their poll."""

    def __init__(self) -> None:
        self.holding = False
        self._waiting = False
        self._previous: Any = None

    def __enter__(self) -> Self:
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and callable(signal.getsignal(signal.SIGINT)):
            self._previous = signal.signal(signal.SIGINT, self._receive)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._previous is not None:
            signal.signal(signal.SIGINT, self._previous)
        self.deliver()

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self._waiting = True
        if not self.holding:
            self.deliver()

    def release(self) -> None:
        self.holding = False
        self.deliver()

    def deliver(self) -> None:
        if self._waiting:
            self._waiting = False
            self._previous(signal.SIGINT, None)
