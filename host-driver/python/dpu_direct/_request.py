"""What a connection needs to know of a request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ._native import Draft
from .errors import Error

T = TypeVar("T")
# The result or its length, as the draft has asked for, or the failure.
Outcome = bytes | int | Error


class Member(NamedTuple):
    """A connection's place in its group. Without one, the node refuses each collective."""

    rank: int = 0
    size: int = 1


def reraise(error: Error) -> Any:
    raise error


@dataclass(frozen=True)
class Attempt(Generic[T]):
    """One use of a request: what is posted, and what the caller gets of its outcome."""

    draft: Draft
    succeed: Callable[[Any], T]
    recover: Callable[[Error], T] = reraise

    def finish(self, outcome: Outcome) -> T:
        return self.recover(outcome) if isinstance(outcome, Error) else self.succeed(outcome)


@dataclass(frozen=True)
class Request(Generic[T]):
    """Work for `Connection.run` or `Connection.submit`, whose result is a `T`.

    The functions of `dpu_direct.requests` make these. One can be used again and again, and reads
    its buffers each time that it is posted.
    """

    _prepare: Callable[[Member], Attempt[T]]
