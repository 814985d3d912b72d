"""What a connection needs to know of a request."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar, get_args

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


def describe_as(make: Callable[..., Request[Any]]) -> Callable[[T], T]:
    """Gives a method the name, text and arguments of the request that it runs, for `help`."""

    def describe(method: Any) -> Any:
        made = inspect.signature(make)
        own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
        (result,) = get_args(made.return_annotation)
        method.__signature__ = inspect.Signature(
            [own, *made.parameters.values()], return_annotation=result
        )
        method.__name__, method.__doc__ = make.__name__, make.__doc__
        return method

    return describe
