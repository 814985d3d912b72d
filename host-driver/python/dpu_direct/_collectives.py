"""The requests that all members of a group make together."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from ._buffers import Buffer, copied, encoded
from ._native import KEY_COUNT_BYTES, Draft, decode_counts, encode_counts
from ._request import Attempt, Member, Request

T = TypeVar("T")
Operator = Literal["sum", "min", "max", "average", "avg"]

_LEAST_MERGE_ROOM = 1 << 16


def _collective(prepare: Callable[[Member], Attempt[T]], deadline: float | None) -> Request[T]:
    def prepare_or_veto(member: Member) -> Attempt[T]:
        try:
            attempt = prepare(member)
            if deadline is None:
                return attempt
            return Attempt(attempt.draft.deadline(deadline), attempt.succeed)
        except OverflowError as error:
            return _vetoed(ValueError(f"a root, a count or a length is out of range: {error}"))
        except Exception as error:
            return _vetoed(error)

    return Request(prepare_or_veto)


def _vetoed(fault: Exception) -> Attempt[Any]:
    """Fails for all members. If nothing were posted, the others would take this one's next."""

    def fail(_: object) -> Any:
        raise fault

    return Attempt(Draft.veto(), fail, fail)


def veto(fault: Exception) -> Request[Any]:
    """Takes the place of a collective that this member cannot make, and raises `fault`."""
    return Request(lambda _: _vetoed(fault))


def _on_array(
    draft: Callable[[str], Draft],
    array: Buffer,
    out: Buffer | None,
    deadline: float | None,
    *,
    dtype: Any = None,
    sends: Callable[[Member], bool] = lambda _: True,
    receives: Callable[[Member], bool] = lambda _: True,
    reshape: Callable[[tuple[int, ...], int], tuple[int, ...]] = lambda shape, _: shape,
) -> Request[Any]:
    def prepare(member: Member) -> Attempt[Any]:
        from . import _arrays

        own = _arrays.array_of(array)
        request = draft(_arrays.element(own, dtype))
        if sends(member):
            request = request.input(_arrays.source(own))
        if not receives(member):
            return Attempt(request, lambda _: array)
        memory, result = _arrays.target(own, reshape(own.shape, member.size), out)
        return Attempt(request.output(memory), result)

    return _collective(prepare, deadline)


def all_reduce(
    array: Buffer,
    op: Operator = "sum",
    *,
    out: Buffer | None = None,
    sparse: bool = False,
    dtype: Any = None,
    deadline: float | None = None,
) -> Request[Any]:
    """Combines the members' arrays element by element, in place or into `out`, and gives that.

    A `sparse` sum does not send blocks of zeros. `dtype` names the elements' type if the array's
    own does not, as with bfloat16 in an array of uint16. The others have `deadline` seconds to post
    theirs, by default 30.
    """

    def draft(element: str) -> Draft:
        if sparse and op != "sum":
            raise ValueError(f"a sparse all-reduce is a sum, and cannot be `{op}`")
        return Draft.sparse_all_reduce(element) if sparse else Draft.all_reduce(op, element)

    return _on_array(draft, array, array if out is None else out, deadline, dtype=dtype)


def reduce(
    array: Buffer,
    root: int,
    op: Operator = "sum",
    *,
    out: Buffer | None = None,
    dtype: Any = None,
    deadline: float | None = None,
) -> Request[Any]:
    """As `all_reduce`, but only the member of rank `root` gets the result."""
    return _on_array(
        lambda element: Draft.reduce(op, element, root),
        array,
        array if out is None else out,
        deadline,
        dtype=dtype,
        receives=lambda member: member.rank == root,
    )


def reduce_scatter(
    array: Buffer,
    op: Operator = "sum",
    *,
    out: Buffer | None = None,
    dtype: Any = None,
    deadline: float | None = None,
) -> Request[Any]:
    """Cuts the all-reduce along its first axis into equal pieces, and gives this member's."""

    def piece(shape: tuple[int, ...], members: int) -> tuple[int, ...]:
        if not shape or shape[0] % members:
            raise ValueError(f"the shape {shape} cannot be cut into {members} equal pieces")
        return (shape[0] // members, *shape[1:])

    return _on_array(
        lambda element: Draft.reduce_scatter(op, element),
        array,
        out,
        deadline,
        dtype=dtype,
        reshape=piece,
    )


def broadcast(array: Buffer, root: int, *, deadline: float | None = None) -> Request[Any]:
    """Overwrites each member's array with that of the member of rank `root`."""
    return _on_array(
        lambda _: Draft.broadcast(root),
        array,
        array,
        deadline,
        sends=lambda member: member.rank == root,
        receives=lambda member: member.rank != root,
    )


def all_gather(
    array: Buffer, *, out: Buffer | None = None, deadline: float | None = None
) -> Request[Any]:
    """Gives all members' arrays, stacked by rank along a new first axis."""
    return _on_array(
        lambda _: Draft.all_gather(),
        array,
        out,
        deadline,
        reshape=lambda shape, members: (members, *shape),
    )


def barrier(*, deadline: float | None = None) -> Request[None]:
    """Ends once all members have posted it."""
    return _collective(lambda _: Attempt(Draft.barrier(), lambda _: None), deadline)


def merge(
    counts: Mapping[Any, int],
    root: int,
    *,
    max_pairs: int | None = None,
    deadline: float | None = None,
) -> Request[Counter[bytes]]:
    """Sums the members' counts by key, for the member of rank `root`. The others' result is empty.

    A key is text or bytes, of up to 24 bytes. The root has room for `max_pairs`: by default as
    many as if all members had its own number of keys, and at least 65,536.
    """

    def total(result: bytes) -> Counter[bytes]:
        sums = Counter[bytes]()
        for key, count in decode_counts(result):
            sums[key] += count
        return sums

    def prepare(member: Member) -> Attempt[Counter[bytes]]:
        pairs = encode_counts([(copied(encoded(key)), count) for key, count in counts.items()])
        room = max(len(counts) * member.size, _LEAST_MERGE_ROOM) if max_pairs is None else max_pairs
        draft = Draft.merge(root).input(pairs)
        return Attempt(draft.room(room * KEY_COUNT_BYTES if member.rank == root else 0), total)

    return _collective(prepare, deadline)
