"""The same connection for `asyncio`.

async with await dpu_direct.aio.connect() as node:
    values = await asyncio.gather(*map(node.kv_get, keys))
"""

import asyncio
import functools
from collections.abc import Callable, Coroutine, Iterable
from os import PathLike
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from . import connection, requests
from ._cache import KvItem, ManyKeys, Text
from ._request import Request, describe_as
from .connection import Connection as Blocking

P = ParamSpec("P")
T = TypeVar("T")


def _awaiting(
    make: Callable[P, Request[T]],
) -> Callable[Concatenate["Connection", P], Coroutine[Any, Any, T]]:
    @describe_as(make)
    async def method(self: "Connection", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await self.run(make(*arguments, **keywords))

    return method


def _in_thread(
    wait: Callable[Concatenate[Blocking, P], T],
) -> Callable[Concatenate["Connection", P], Coroutine[Any, Any, T]]:
    @functools.wraps(wait)
    async def method(self: "Connection", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await asyncio.to_thread(wait, self.blocking, *arguments, **keywords)

    return method


class Connection:
    """A `dpu_direct.Connection` whose methods are coroutines. `blocking` has the others."""

    def __init__(self, blocking: Blocking) -> None:
        self.blocking = blocking

    async def run(self, request: Request[T]) -> T:
        """Makes a request, and gives its result. If the task is cancelled, it continues."""
        attempt = self.blocking._prepare(request)
        # It is finished here, so that a cancelled task's array is not overwritten later.
        outcome = self.blocking._pump.submit(
            attempt.draft, lambda outcome: outcome, may_block=False
        )
        return attempt.finish(await asyncio.wrap_future(outcome))

    call = _awaiting(requests.call)
    call_into = _awaiting(requests.call_into)
    aes_ctr = _awaiting(requests.aes_ctr)
    aes_ctr_into = _awaiting(requests.aes_ctr_into)
    aes_gcm_encrypt = _awaiting(requests.aes_gcm_encrypt)
    aes_gcm_decrypt = _awaiting(requests.aes_gcm_decrypt)
    kv_get = _awaiting(requests.kv_get)
    kv_get_item = _awaiting(requests.kv_get_item)
    kv_set = _awaiting(requests.kv_set)
    kv_add = _awaiting(requests.kv_add)
    kv_replace = _awaiting(requests.kv_replace)
    kv_compare_and_swap = _awaiting(requests.kv_compare_and_swap)
    kv_touch = _awaiting(requests.kv_touch)
    kv_increment = _awaiting(requests.kv_increment)
    kv_decrement = _awaiting(requests.kv_decrement)
    kv_delete = _awaiting(requests.kv_delete)
    kv_flush = _awaiting(requests.kv_flush)
    all_reduce = _awaiting(requests.all_reduce)
    reduce = _awaiting(requests.reduce)
    reduce_scatter = _awaiting(requests.reduce_scatter)
    broadcast = _awaiting(requests.broadcast)
    all_gather = _awaiting(requests.all_gather)
    barrier = _awaiting(requests.barrier)
    merge = _awaiting(requests.merge)
    region_copy = _awaiting(requests.region_copy)
    region_read = _awaiting(requests.region_read)
    region_wait = _awaiting(requests.region_wait)
    region_write = _awaiting(requests.region_write)
    run_program = _awaiting(requests.run_program)

    async def kv_get_many(self, keys: Iterable[Text]) -> list[KvItem | None]:
        """As `kv_get_item` for each key, in as few requests as hold them."""
        reading = ManyKeys(keys)
        while batches := reading.next_requests():
            await asyncio.gather(*map(self.run, batches))
        return reading.items

    load_aes_key = _in_thread(Blocking.load_aes_key)
    load_aes_gcm_key = _in_thread(Blocking.load_aes_gcm_key)
    export = _in_thread(Blocking.export)
    add_path = _in_thread(Blocking.add_path)
    create_region = _in_thread(Blocking.create_region)
    open_region = _in_thread(Blocking.open_region)
    regions = _in_thread(Blocking.regions)
    withdraw = _in_thread(Blocking.withdraw)
    load_program = _in_thread(Blocking.load_program)
    programs = _in_thread(Blocking.programs)
    unload_program = _in_thread(Blocking.unload_program)
    join_group = _in_thread(Blocking.join_group)
    leave_group = _in_thread(Blocking.leave_group)
    control = _in_thread(Blocking.control)
    close = _in_thread(Blocking.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def connect(
    address: str | None = None,
    credentials: str | PathLike[str] | None = None,
    **options: Unpack[connection.Options],
) -> Connection:
    """As `dpu_direct.connect`."""
    return Connection(await asyncio.to_thread(connection.connect, address, credentials, **options))
