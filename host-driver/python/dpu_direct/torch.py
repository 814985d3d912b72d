"""The `torch.distributed` backend "dpu", for tensors on the CPU. Importing this registers it.

Each process group has a connection of its own, to `DPU_NODE` with `DPU_CREDENTIALS`.
"""

import secrets
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from datetime import timedelta
from functools import partial
from itertools import chain
from typing import Any, NoReturn
from weakref import WeakSet

import torch
import torch.distributed as dist
from torch import Tensor

from . import requests
from ._collectives import Operator, veto
from ._native import MAX_DEADLINE
from ._request import Request
from .connection import Connection, connect

NAME = "dpu"

_OPERATORS: list[tuple[Any, Operator]] = [
    (dist.ReduceOp.SUM, "sum"),
    (dist.ReduceOp.MIN, "min"),
    (dist.ReduceOp.MAX, "max"),
    (dist.ReduceOp.AVG, "average"),
]
_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}


def _refusal(lack: str) -> NotImplementedError:
    advice = 'use a group of `new_group(backend="gloo")` for that'
    return NotImplementedError(f'the backend "{NAME}" has no {lack}; {advice}')


def _operator(options: Any) -> Operator:
    wanted = dist.ReduceOp.SUM if options is None else options.reduceOp.op
    for operation, name in _OPERATORS:
        if wanted == operation:
            return name
    raise _refusal(f"ReduceOp.{wanted.name}")


def _bits(tensor: Tensor) -> Any:
    """A NumPy array over the same memory. NumPy lacks some of PyTorch's types."""
    if tensor.device.type != "cpu" or tensor.layout != torch.strided:
        raise _refusal(f"tensors of {tensor.layout} on {tensor.device}")
    return tensor.detach().view(_OF_SIZE[tensor.element_size()]).numpy()


def _type(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _matching(output: Tensor, source: Tensor) -> Any:
    if output.dtype != source.dtype:
        raise TypeError(f"the output has elements of {output.dtype}, the input of {source.dtype}")
    return _bits(output)


class Work(dist.Work):
    """Collectives in flight. Their tensors are written before it completes."""

    def __init__(self, parts: list[Future[Any]], finish: Callable[[], list[Any]]) -> None:
        super().__init__()
        self._parts, self._finish = parts, finish
        self._outcome = Future[list[Any]]()
        self._missing = len(parts)
        self._counting = threading.Lock()
        # C++ sees only an exception that a callback raises, and not one that is set.
        ended, outcome = torch.futures.Future[None](), self._outcome
        self._future = ended.then(lambda _: outcome.result())
        outcome.add_done_callback(lambda _: ended.set_result(None))
        for part in parts:
            part.add_done_callback(self._count)
        if not parts:
            self._complete()

    def _count(self, _: object) -> None:
        with self._counting:
            self._missing -= 1
            is_last = self._missing == 0
        if is_last:
            self._complete()

    def _complete(self) -> None:
        try:
            # They refer back to this, and would keep its tensors until a collection.
            while self._parts:
                self._parts.pop(0).result()
            result = self._finish()
        except Exception as error:
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(result)

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._outcome.result(timeout.total_seconds() if timeout else None)
        return True

    def is_completed(self) -> bool:
        return self._outcome.done()

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> BaseException | None:
        return self._outcome.exception() if self._outcome.done() else None

    def result(self) -> list[Any]:
        return self._outcome.result()

    def get_future(self) -> Any:
        return self._future


def _lacking(operation: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise _refusal(operation)

    return refuse


class ProcessGroup(dist.ProcessGroup):
    """A group on the node. A process that is alone needs none, and only copies."""

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self.set_timeout(timeout)
        self._name = ""
        self._node: Connection | None = None
        self._posted = WeakSet[Future[Any]]()
        if size > 1:
            # A store can outlast a group, and a tenant can have other jobs.
            generation = (store.add("dpu/arrivals", 1) - 1) // size
            name = store.compare_set(f"dpu/name/{generation}", "", f"torch-{secrets.token_hex(8)}")
            self._node = connect()
            self._node.join_group(name.decode(), rank, size)

    def _post(
        self,
        make: Callable[..., Request[Any]],
        *arguments: list[Any],
        outputs: list[Any],
        alone: Callable[[], object] = lambda: None,
        unpack: Callable[[], object] = lambda: None,
    ) -> Work:
        """Posts a collective for each of the `arguments`, even if this rank cannot make them."""
        try:
            made = list(map(make, *arguments))
        except Exception as fault:
            for _ in arguments[0]:
                if self._node:
                    self._node.submit(veto(fault))
            raise

        def finish() -> list[Any]:
            # It runs in another thread, and must be able to write tensors of any mode.
            with torch.inference_mode():
                if not self._node:
                    alone()
                unpack()
            return outputs

        parts = list(map(self._node.submit, made)) if self._node else []
        self._posted.update(parts)
        return Work(parts, finish)

    def allreduce(self, tensors: list[Tensor], opts: Any = None) -> Work:
        def request(tensor: Tensor) -> Request[Any]:
            return requests.all_reduce(
                _bits(tensor), _operator(opts), dtype=_type(tensor), deadline=self._deadline
            )

        return self._post(request, tensors, outputs=tensors)

    def reduce(self, tensors: list[Tensor], opts: Any) -> Work:
        def request(tensor: Tensor) -> Request[Any]:
            root, operator = opts.rootRank, _operator(opts)
            return requests.reduce(
                _bits(tensor), root, operator, dtype=_type(tensor), deadline=self._deadline
            )

        return self._post(request, tensors, outputs=tensors)

    def broadcast(self, tensors: list[Tensor], opts: Any) -> Work:
        def request(tensor: Tensor) -> Request[Any]:
            return requests.broadcast(_bits(tensor), opts.rootRank, deadline=self._deadline)

        return self._post(request, tensors, outputs=tensors)

    def barrier(self, opts: Any = None) -> Work:
        return self._post(lambda _: requests.barrier(deadline=self._deadline), [None], outputs=[])

    def all_gather_single_coalesced(
        self, outputs: list[Tensor], sources: list[Tensor], opts: Any = None
    ) -> Work:
        return self._post(
            self._gather, outputs, sources, outputs=outputs, alone=lambda: _copy(outputs, sources)
        )

    def all_gather_single(self, output: Tensor, source: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [source])

    def allgather(
        self, outputs: list[list[Tensor]], sources: list[Tensor], opts: Any = None
    ) -> Work:
        stacks: list[Tensor] = []

        def request(pieces: list[Tensor], source: Tensor) -> Request[Any]:
            self._check_pieces("all_gather", pieces, source)
            stacks.append(source.new_empty(len(pieces), source.numel()))
            return self._gather(stacks[-1], source)

        pieces = list(chain(*outputs))
        return self._post(
            request,
            outputs,
            sources,
            outputs=pieces,
            alone=lambda: _copy(stacks, sources),
            unpack=lambda: _copy(pieces, chain(*stacks)),
        )

    def _check_pieces(self, operation: str, pieces: list[Tensor], own: Tensor) -> None:
        if len(pieces) != self.size():
            raise ValueError(f"{operation} needs a list of {self.size()}, not of {len(pieces)}")
        if any(piece.numel() != own.numel() for piece in pieces):
            raise _refusal(f"{operation} of unequal sizes")

    def _gather(self, output: Tensor, source: Tensor) -> Request[Any]:
        out = _matching(output, source)
        return requests.all_gather(_bits(source), out=out, deadline=self._deadline)

    def reduce_scatter_single_coalesced(
        self, outputs: list[Tensor], sources: list[Tensor], opts: Any = None
    ) -> Work:
        request = partial(self._scatter, opts)
        return self._post(
            request, outputs, sources, outputs=outputs, alone=lambda: _copy(outputs, sources)
        )

    def reduce_scatter_single(self, output: Tensor, source: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [source], opts)

    def reduce_scatter(
        self, outputs: list[Tensor], sources: list[list[Tensor]], opts: Any = None
    ) -> Work:
        def request(output: Tensor, pieces: list[Tensor]) -> Request[Any]:
            self._check_pieces("reduce_scatter", pieces, output)
            return self._scatter(opts, output, torch.cat([it.flatten() for it in pieces]))

        return self._post(
            request,
            outputs,
            sources,
            outputs=outputs,
            alone=lambda: _copy(outputs, chain(*sources)),
        )

    def _scatter(self, opts: Any, output: Tensor, source: Tensor) -> Request[Any]:
        return requests.reduce_scatter(
            _bits(source).reshape(-1),
            _operator(opts),
            out=_matching(output, source),
            dtype=_type(source),
            deadline=self._deadline,
        )

    allreduce_coalesced = allreduce
    # The names that PyTorch uses before 2.14.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced

    send = _lacking("send")
    recv = recv_anysource = _lacking("recv")
    gather = gather_single = _lacking("gather")
    scatter = _lacking("scatter")
    alltoall = alltoall_base = all_to_all_single = _lacking("all_to_all")
    allgather_coalesced = _lacking("all_gather_coalesced")
    _get_backend = _lacking("batch_isend_irecv, or other call that needs a backend in C++")

    def set_timeout(self, timeout: timedelta) -> None:
        self._deadline = min(timeout.total_seconds(), MAX_DEADLINE)

    def shutdown(self) -> None:
        # The other ranks need this one's part of what it has posted.
        wait(list(self._posted))
        self.abort()

    def abort(self) -> None:
        if self._node:
            self._node.close()

    def getBackendName(self) -> str:
        return NAME

    # PyTorch would keep the name in a backend of C++, and this group has none.
    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupName(self) -> str:
        return self._name


def _copy(outputs: Iterable[Tensor], sources: Iterable[Tensor]) -> None:
    for output, source in zip(outputs, sources, strict=True):
        output.copy_(source.reshape(output.shape))


dist.Backend.register_backend(NAME, ProcessGroup, devices=["cpu"])
