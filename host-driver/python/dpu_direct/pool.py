"""Several nodes as one service."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, NamedTuple, Self, TypeVar, Unpack

from . import _native
from ._buffers import Buffer, copied, encoded
from ._cache import KvItem, Text, several_keys
from ._request import Request
from .connection import Caller, Options, control_json

T = TypeVar("T")


class NodeStatus(NamedTuple):
    """How a node of a pool is doing."""

    address: str
    outage: str | None
    """Why the pool has no connection to it, unless it is up."""
    connections: int
    """How many the pool has made to it."""


class Pool(Caller):
    """Connections to several nodes, which any number of threads may share.

    Each key of the cache has its home on one node, and any other request goes to the least busy. A
    node that is lost costs only its own keys, and the pool connects to it again by itself.
    `connect_pool` makes one.
    """

    def __init__(self, native: _native.Pool) -> None:
        self._native = native

    def run(self, request: Request[T]) -> T:
        """Makes a request on the node that suits it, and waits for its result."""
        return self.run_all([request])[0]

    def run_all(self, requests: Iterable[Request[T]]) -> list[T]:
        """Makes all at once. When all have ended, gives their results or raises the first error."""
        attempts = list(map(self._prepare, requests))
        outcomes = self._native.call_all([attempt.draft for attempt in attempts])
        return [attempt.finish(it) for attempt, it in zip(attempts, outcomes, strict=True)]

    def kv_get_many(self, keys: Iterable[Text]) -> list[KvItem | None]:
        """As `kv_get_item` for each key, in as few requests as hold them."""
        found = self._native.kv_get_many(several_keys(keys))
        return [KvItem(*fields) if fields else None for fields in found]

    def kv_home(self, key: Text) -> int:
        """The place in `nodes` of the one that has this key."""
        return self._native.kv_home(copied(encoded(key)))

    def load_aes_key(self, key: Buffer) -> None:
        """Gives every node a key of 16 or 32 bytes for CTR, and again each that comes back."""
        self._native.load_aes_key(copied(key))

    def load_aes_gcm_key(self, key: Buffer) -> None:
        """The same for GCM. A pool's first key decides its mode."""
        self._native.load_aes_gcm_key(copied(key))

    def load(self, accelerator: str, name: str, /, **arguments: Any) -> None:
        """The same for any control call, which takes the place of an earlier one of its name."""
        self._native.load(control_json(accelerator, name, arguments))

    @property
    def nodes(self) -> list[NodeStatus]:
        """How each is doing, in the order of their addresses."""
        return [NodeStatus(*fields) for fields in self._native.nodes()]

    def close(self) -> None:
        """Ends every connection for good. Unfinished requests fail."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect_pool(
    addresses: str | Sequence[str] | None = None,
    credentials: str | PathLike[str] | None = None,
    *,
    reports_outages: bool = False,
    repeatable: Sequence[str] = (),
    **options: Unpack[Options],
) -> Pool:
    """Connects to the nodes at `addresses`, a list or text with commas, unless none is up.

    Reading a key whose node is down gives `None`, or with `reports_outages` raises `NotSent` or
    `OutcomeUnknown`. `repeatable` names the accelerators besides AES whose requests do no harm if
    they run twice. The rest is as for `connect`.
    """
    if isinstance(repeatable, str):
        raise TypeError(f"expected several accelerators, as in {[repeatable]}")
    text = addresses if addresses is None or isinstance(addresses, str) else ",".join(addresses)
    return Pool(_native.Pool(text, credentials, reports_outages, list(repeatable), dict(options)))
