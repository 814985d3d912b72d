"""The thread that turns a connection's acks into the results of futures."""

import atexit
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from . import _native
from ._request import Outcome

T = TypeVar("T")

# How long the thread stays for further requests. While it does, the connection is not collected.
_LINGER_SECONDS = 0.5


class Pump:
    def __init__(self, connection: _native.Connection) -> None:
        self._connection = connection
        self._posted = threading.Condition()
        self._pending: dict[int, tuple[Future[Any], Callable[[Outcome], Any]]] = {}
        self._thread: threading.Thread | None = None
        self._is_stopping = False

    def submit(self, draft: _native.Draft, finish: Callable[[Outcome], T]) -> Future[T]:
        # After a fork, the lock may belong to a thread that the child lacks.
        self._connection.check_process()
        future = Future[T]()
        future.set_running_or_notify_cancel()
        with self._posted:
            self._pending[self._connection.post(draft)] = (future, finish)
            self._posted.notify()
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="dpu-acks", daemon=True)
                thread.start()
                self._thread = thread
                _running.add(self)
        return future

    def stop(self) -> None:
        """Ends the thread, and the connection too if the thread is waiting for that."""
        with self._posted:
            thread, is_busy, self._is_stopping = self._thread, bool(self._pending), True
            self._posted.notify()
        if is_busy:
            self._connection.close()
        if thread:
            thread.join()

    def _run(self) -> None:
        while self._has_work():
            if ack := self._connection.take():
                self._deliver(*ack)
            del ack

    def _has_work(self) -> bool:
        with self._posted:
            self._posted.wait_for(lambda: self._pending or self._is_stopping, _LINGER_SECONDS)
            if not self._pending:
                self._thread = None
                _running.discard(self)
            return bool(self._pending)

    def _deliver(self, number: int, outcome: Outcome) -> None:
        with self._posted:
            waiter = self._pending.pop(number, None)
        # Ctrl-C can come between a post and its entry.
        if waiter is None:
            return
        future, finish = waiter
        try:
            result = finish(outcome)
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)


_running: set[Pump] = set()
os.register_at_fork(after_in_child=_running.clear)


@atexit.register
def _stop_all() -> None:
    """The interpreter's end would cut a thread off, which aborts a callback that is in C++."""
    for pump in list(_running):
        pump.stop()
