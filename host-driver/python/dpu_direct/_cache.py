"""The requests of the key-value cache."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from ._buffers import Buffer, copied, encoded, readable
from ._native import (
    KV_MAX_BATCH_BYTES,
    KV_MAX_VALUE_BYTES,
    KV_RECORD_BYTES,
    Draft,
    batch_length,
    decode_items,
)
from ._request import Attempt, Request
from .errors import Changed, Error, Exists, NotFound

T = TypeVar("T")
Text = str | Buffer

# No batch has room for more keys, and so many batches of one call are in flight together.
_AT_ONCE = 32


@dataclass(frozen=True)
class KvItem:
    """A key's value, with all that the cache knows of it."""

    value: bytes
    flags: int
    version: int
    """It changes whenever the value is stored or counted."""
    lifetime: float | None
    """The seconds that it had left, unless it lasts for ever."""


def _cached(
    draft: Callable[[], Draft], ordered: bool, hit: Callable[[Any], T], miss: T
) -> Request[T]:
    def recover(error: Error) -> T:
        if isinstance(error, NotFound | Exists | Changed):
            return miss
        raise error

    return Request(lambda _: Attempt(draft() if ordered else draft().unordered(), hit, recover))


def _key(key: Text) -> bytes:
    return copied(encoded(key))


def several_keys(keys: Iterable[Text]) -> list[bytes]:
    if isinstance(keys, str | bytes):
        raise TypeError("expected several keys, as in a list, and not one")
    return list(map(_key, keys))


def _storing(
    make: Callable[[bytes, Buffer], Draft],
    key: Text,
    value: Text,
    flags: int,
    lifetime: float | None,
) -> Callable[[], Draft]:
    name = _key(key)

    def draft() -> Draft:
        plain = make(name, readable(encoded(value)))
        return (
            plain.kv_flags(flags).kv_lifetime(lifetime) if flags or lifetime is not None else plain
        )

    return draft


def kv_get(key: Text, *, ordered: bool = True) -> Request[bytes | None]:
    """Gives a key's value in the cache, or `None`. Text is taken as UTF-8.

    A connection's operations on one key wait for each other, unless `ordered` is false.
    """
    name = _key(key)
    return _cached(lambda: Draft.kv_get(name).room(KV_MAX_VALUE_BYTES), ordered, bytes, None)


def kv_get_item(key: Text, *, ordered: bool = True) -> Request[KvItem | None]:
    """Gives a key's value with its flags, its version and its lifetime, or `None`."""
    name, room = _key(key), KV_RECORD_BYTES + KV_MAX_VALUE_BYTES

    def item(result: bytes) -> KvItem | None:
        (fields,) = decode_items(result)
        return KvItem(*fields[:4]) if fields else None

    return _cached(lambda: Draft.kv_get(name).kv_item().room(room), ordered, item, None)


def kv_set(
    key: Text, value: Text, *, flags: int = 0, lifetime: float | None = None, ordered: bool = True
) -> Request[None]:
    """Stores a value for `lifetime` seconds, or for ever. `flags` come back with it."""
    return _cached(
        _storing(Draft.kv_set, key, value, flags, lifetime), ordered, lambda _: None, None
    )


def kv_add(
    key: Text, value: Text, *, flags: int = 0, lifetime: float | None = None, ordered: bool = True
) -> Request[bool]:
    """As `kv_set`, unless the key has a value. Tells whether it has stored."""
    return _cached(
        _storing(Draft.kv_add, key, value, flags, lifetime), ordered, lambda _: True, False
    )


def kv_replace(
    key: Text, value: Text, *, flags: int = 0, lifetime: float | None = None, ordered: bool = True
) -> Request[bool]:
    """As `kv_set`, if the key has a value. Tells whether it has stored."""
    return _cached(
        _storing(Draft.kv_replace, key, value, flags, lifetime), ordered, lambda _: True, False
    )


def kv_compare_and_swap(
    key: Text,
    version: int,
    value: Text,
    *,
    flags: int = 0,
    lifetime: float | None = None,
    ordered: bool = True,
) -> Request[bool]:
    """As `kv_set`, if the key's item still has `version`. Tells whether it has stored."""
    draft = _storing(Draft.kv_set, key, value, flags, lifetime)
    return _cached(lambda: draft().kv_if_version(version), ordered, lambda _: True, False)


def kv_touch(key: Text, lifetime: float | None, *, ordered: bool = True) -> Request[bool]:
    """Lets a key last `lifetime` seconds from now, or for ever. Tells whether it has a value."""
    name = _key(key)
    return _cached(
        lambda: Draft.kv_touch(name).kv_lifetime(lifetime), ordered, lambda _: True, False
    )


def _counting(
    make: Callable[[bytes, int], Draft], key: Text, amount: int, ordered: bool
) -> Request[int | None]:
    if not 0 <= amount < 2**64:
        raise ValueError(f"an amount is from 0 to 2**64 - 1, not {amount}")
    name = _key(key)
    return _cached(lambda: make(name, amount).room(len(str(2**64))), ordered, int, None)


def kv_increment(key: Text, amount: int = 1, *, ordered: bool = True) -> Request[int | None]:
    """Adds to a value that is a decimal number, and gives the sum modulo 2**64, or `None`."""
    return _counting(Draft.kv_increment, key, amount, ordered)


def kv_decrement(key: Text, amount: int = 1, *, ordered: bool = True) -> Request[int | None]:
    """The same downwards, but it stops at zero."""
    return _counting(Draft.kv_decrement, key, amount, ordered)


def kv_delete(key: Text, *, ordered: bool = True) -> Request[bool]:
    """Removes a key from the cache, and tells whether it was there."""
    name = _key(key)
    return _cached(lambda: Draft.kv_delete(name), ordered, lambda _: True, False)


def kv_flush() -> Request[None]:
    """Removes all of the tenant's keys."""
    return _cached(Draft.kv_flush, True, lambda _: None, None)


class ManyKeys:
    """Reads keys in batches, and again those whose values a batch had no room for."""

    def __init__(self, keys: Iterable[Text]) -> None:
        self._keys = several_keys(keys)
        self._wanted = list(range(len(self._keys)))
        self._withheld: list[int] = []
        self.items: list[KvItem | None] = [None] * len(self._keys)

    def next_requests(self) -> list[Request[None]]:
        """Those to make now, all of which must end before the next. There are none at the end."""
        # In a batch of its own a value has room.
        requests = [self._batch([at]) for at in self._withheld[:_AT_ONCE]]
        del self._withheld[:_AT_ONCE]
        while self._wanted and len(requests) < _AT_ONCE:
            fit = max(
                1, batch_length([self._keys[at] for at in self._wanted[: -_AT_ONCE - 1 : -1]])
            )
            requests.append(self._batch(self._wanted[-fit:]))
            del self._wanted[-fit:]
        return requests

    def _batch(self, places: list[int]) -> Request[None]:
        keys = [self._keys[at] for at in places]

        def take(result: bytes) -> None:
            for at, fields in zip(places, decode_items(result), strict=True):
                if fields and fields[4]:
                    self.items[at] = KvItem(*fields[:4])
                elif fields:
                    self._withheld.append(at)

        return Request(lambda _: Attempt(Draft.kv_get_many(keys).room(KV_MAX_BATCH_BYTES), take))
