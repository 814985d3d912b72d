"""A connection whose methods wait."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from os import PathLike
from typing import Any, Concatenate, ParamSpec, Self, TypedDict, TypeVar, Unpack

from . import _native, requests
from ._buffers import Buffer, copied, view
from ._cache import KvItem, ManyKeys, Text
from ._pump import Pump
from ._regions import Program, Region
from ._request import Attempt, Member, Request, describe_as
from .errors import Error

P = ParamSpec("P")
T = TypeVar("T")


class Options(TypedDict, total=False):
    """How to connect. The defaults suit most machines."""

    device: str
    port: int
    gid_index: int
    mtu: int
    dscp: int
    service_level: int
    credits: int
    stripes: bool
    timeout: float


def _waiting(make: Callable[P, Request[T]]) -> Callable[Concatenate["Caller", P], T]:
    @describe_as(make)
    def method(self: "Caller", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return self.run(make(*arguments, **keywords))

    return method


def control_json(accelerator: str, name: str, arguments: dict[str, Any]) -> str:
    call = {**arguments, "type": name, "accelerator": accelerator}
    return json.dumps(call, default=lambda secret: copied(secret).hex())


class Caller(ABC):
    """The calls that a connection and a pool both have."""

    _member = Member()

    @abstractmethod
    def run(self, request: Request[T]) -> T:
        """Makes a request, and waits for its result."""

    def _prepare(self, request: Request[T]) -> Attempt[T]:
        if not isinstance(request, Request):
            raise TypeError(f"expected what a function of dpu_direct.requests gives, not {request}")
        return request._prepare(self._member)

    call = _waiting(requests.call)
    call_into = _waiting(requests.call_into)
    aes_ctr = _waiting(requests.aes_ctr)
    aes_ctr_into = _waiting(requests.aes_ctr_into)
    aes_gcm_encrypt = _waiting(requests.aes_gcm_encrypt)
    aes_gcm_decrypt = _waiting(requests.aes_gcm_decrypt)
    kv_get = _waiting(requests.kv_get)
    kv_get_item = _waiting(requests.kv_get_item)
    kv_set = _waiting(requests.kv_set)
    kv_add = _waiting(requests.kv_add)
    kv_replace = _waiting(requests.kv_replace)
    kv_compare_and_swap = _waiting(requests.kv_compare_and_swap)
    kv_touch = _waiting(requests.kv_touch)
    kv_increment = _waiting(requests.kv_increment)
    kv_decrement = _waiting(requests.kv_decrement)
    kv_delete = _waiting(requests.kv_delete)
    kv_flush = _waiting(requests.kv_flush)


class Connection(Caller):
    """A connection to a node, which any number of threads may share. `connect` makes one."""

    def __init__(self, native: _native.Connection) -> None:
        self._native = native
        self._pump = Pump(native)

    def run(self, request: Request[T]) -> T:
        """Makes a request, and waits for its result. After Ctrl-C the request continues."""
        attempt = self._prepare(request)
        try:
            outcome = self._native.call(attempt.draft)
        except Error as error:
            return attempt.recover(error)
        return attempt.succeed(outcome)

    def submit(self, request: Request[T]) -> Future[T]:
        """Posts a request, and does not wait. It cannot be cancelled."""
        attempt = self._prepare(request)
        return self._pump.submit(attempt.draft, attempt.finish, may_block=True)

    all_reduce = _waiting(requests.all_reduce)
    reduce = _waiting(requests.reduce)
    reduce_scatter = _waiting(requests.reduce_scatter)
    broadcast = _waiting(requests.broadcast)
    all_gather = _waiting(requests.all_gather)
    barrier = _waiting(requests.barrier)
    merge = _waiting(requests.merge)
    region_copy = _waiting(requests.region_copy)
    region_read = _waiting(requests.region_read)
    region_wait = _waiting(requests.region_wait)
    region_write = _waiting(requests.region_write)
    run_program = _waiting(requests.run_program)

    def kv_get_many(self, keys: Iterable[Text]) -> list[KvItem | None]:
        """As `kv_get_item` for each key, in as few requests as hold them."""
        reading = ManyKeys(keys)
        while batches := reading.next_requests():
            for future in list(map(self.submit, batches)):
                future.result()
        return reading.items

    def load_aes_key(self, key: Buffer) -> None:
        """Gives the connection a key of 16 or 32 bytes for CTR. It travels under TLS."""
        self._native.load_aes_key(copied(key))

    def load_aes_gcm_key(self, key: Buffer) -> None:
        """The same for GCM. A connection's first key decides its mode."""
        self._native.load_aes_gcm_key(copied(key))

    def export(
        self,
        name: str,
        memory: _native.SharedMemory,
        *,
        rights: str = "rw",
        allow: Mapping[str, str] | None = None,
    ) -> Region:
        """Makes `memory` the tenant's region of this name, until the connection ends.

        `rights` are the tenant's own, and `allow` has those of others by their names.
        """
        return Region(*self._native.export(name, memory, rights, dict(allow or {})))

    def add_path(self, name: str, memory: _native.SharedMemory) -> Region:
        """Serves reads of a region too, which another connection has exported with `memory`."""
        return Region(*self._native.add_path(name, memory))

    def create_region(
        self,
        name: str,
        length: int,
        *,
        storage: str = "sram",
        rights: str = "rw",
        allow: Mapping[str, str] | None = None,
    ) -> Region:
        """Makes a region of zeros in the node's `sram` or `memory`. It outlasts the connection."""
        return Region(*self._native.create_region(name, length, storage, rights, dict(allow or {})))

    def open_region(self, name: str) -> Region:
        """Finds the tenant's own `NAME`, or `TENANT/NAME` if it has a right in that."""
        return Region(*self._native.open_region(name))

    def regions(self) -> list[Region]:
        """All regions in which the tenant has a right."""
        return [Region(*fields) for fields in self._native.regions()]

    def withdraw(self, name: str) -> None:
        """Ends the tenant's region, if there is one, and waits until nothing touches it."""
        self._native.withdraw(name)

    def load_program(self, name: str, code: Buffer, function: str | None = None) -> Program:
        """Loads the tenant's program from the bytes of an eBPF object, or one `function` of it."""
        return Program(*self._native.load_program(name, copied(code), function))

    def programs(self) -> list[Program]:
        """All the tenant's programs."""
        return [Program(*fields) for fields in self._native.programs()]

    def unload_program(self, name: str) -> bool:
        """Removes one, and tells whether it was there."""
        return self._native.unload_program(name)

    def join_group(self, name: str, rank: int, size: int) -> None:
        """Joins the tenant's group of this name, of 2 to 64 members. It does not wait for them."""
        if not 0 <= rank < size:
            raise ValueError(f"a group of {size} has no rank {rank}")
        self._native.join_group(name, rank, size)
        self._member = Member(rank, size)

    def leave_group(self) -> None:
        """Leaves its group, which breaks that for the others."""
        self._native.leave_group()
        self._member = Member()

    def control(self, accelerator: str, name: str, /, **arguments: Any) -> Any:
        """Makes a control call, and gives its answer. Arguments are JSON, or bytes for secrets."""
        return json.loads(self._native.control(control_json(accelerator, name, arguments)))

    def register_input(self, buffer: Buffer) -> _native.Registration:
        """Lets the node read all of a buffer while the result is kept, which saves a copy."""
        return self._native.register(view(buffer), False)

    def register_output(self, buffer: Buffer) -> _native.Registration:
        """Lets the node write all of a buffer while the result is kept, which saves pinning it."""
        return self._native.register(view(buffer), True)

    def simulated_time(self) -> float | None:
        """The seconds that have passed for a simulated node, or `None` for a real one."""
        return self._native.simulated_time()

    def simulated_counters(self) -> dict[str, int] | None:
        """The counters of a simulated node, or `None` for a real one."""
        return self._native.simulated_counters()

    @property
    def accelerators(self) -> list[str]:
        """The names of those that it may call."""
        return self._native.accelerators()

    @property
    def error(self) -> Error | None:
        """Why it has ended, if it has. It never recovers."""
        return self._native.error()

    def close(self) -> None:
        """Ends the node's access to memory. Unfinished requests fail."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    address: str | None = None,
    credentials: str | PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Connection:
    """Connects to the node at `address`, as the tenant whose `credentials` file this is.

    They default to `DPU_NODE` and `DPU_CREDENTIALS`, which `dpu run` sets.
    """
    return Connection(_native.Connection(address, credentials, dict(options)))
