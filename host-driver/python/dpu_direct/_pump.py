"""The thread that turns a connection's acks into the results of futures."""

import atexit
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from . import _native
from ._request import Outcome

T = TypeVar("T")

# How long the thread stays for further requests. While it does, the connection is not collected.
_LINGER_SECONDS = 0.5
# How many callbacks may be waiting at once. A thread is started only if all are busy.
_MAX_CALLBACK_THREADS = 1024


class _AsideFuture(Future[T]):
    """Its callbacks may wait for other requests, so they leave the thread that ends those."""

    def __init__(self, threads: ThreadPoolExecutor) -> None:
        super().__init__()
        self._threads = threads

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        def call(future: Future[T]) -> None:
            # A finished future calls at once, and logs an exception as usual.
            Future.add_done_callback(future, fn)

        def call_aside(future: Future[T]) -> None:
            try:
                self._threads.submit(call, future)
            except RuntimeError:  # The interpreter is ending, and starts no more threads.
                call(future)

        super().add_done_callback(fn if self.done() else call_aside)


class Pump:
    def __init__(self, connection: _native.Connection) -> None:
        self._connection = connection
        self._posted = threading.Condition()
        self._pending: dict[int, tuple[Future[Any], Callable[[Outcome], Any]]] = {}
        self._thread: threading.Thread | None = None
        self._is_stopping = False
        self._callback_threads = ThreadPoolExecutor(_MAX_CALLBACK_THREADS, "dpu-callbacks")

    def submit(
        self, draft: _native.Draft, finish: Callable[[Outcome], T], *, may_block: bool
    ) -> Future[T]:
        """`may_block` says whether the future's callbacks are a user's."""
        # After a fork, the lock may belong to a thread that the child lacks.
        self._connection.check_process()
        future = _AsideFuture[T](self._callback_threads) if may_block else Future[T]()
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
