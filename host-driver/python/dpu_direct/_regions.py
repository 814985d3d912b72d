"""The requests that copy between regions, and that run programs."""

from collections.abc import Callable
from typing import NamedTuple

from ._buffers import Buffer, copied, readable
from ._native import Draft
from ._request import Attempt, Request


class Place(NamedTuple):
    """A byte of a region."""

    region: int
    offset: int


class Region(NamedTuple):
    """A region, as this tenant sees it."""

    name: str
    number: int
    """What programs call it. One that is exported again has another."""
    length: int
    rights: str
    """Any of `r`, `w` and `a`, which is for atomics."""
    storage: str
    """`host`, `sram` or `memory`."""

    def at(self, offset: int) -> Place:
        """Its byte at `offset`."""
        return Place(self.number, offset)


class Program(NamedTuple):
    """A program that the tenant has loaded."""

    name: str
    number: int
    instructions: int


def _without_result(draft: Callable[[], Draft], notify: bool = False) -> Request[None]:
    return Request(lambda _: Attempt(draft().notifying() if notify else draft(), lambda _: None))


def region_copy(source: Place, to: Place, length: int, *, notify: bool = False) -> Request[None]:
    """Copies between places that do not overlap. The bytes do not pass this machine."""
    return _without_result(lambda: Draft.region_copy(source, to, length), notify)


def region_read(source: Place, length: int) -> Request[bytes]:
    """Gives bytes of a region."""
    return Request(lambda _: Attempt(Draft.region_read(source, length).room(length), bytes))


def region_write(to: Place, data: Buffer, *, notify: bool = False) -> Request[None]:
    """Puts `data` into a region, and may then notify its owner."""
    return _without_result(lambda: Draft.region_write(to, readable(data)), notify)


def region_wait(region: Region) -> Request[None]:
    """Ends once one of this connection's exports has been notified, since the last wait."""
    return _without_result(lambda: Draft.region_wait(region.number))


def run_program(
    program: Program, arguments: Buffer = b"", *, max_output: int = 65536
) -> Request[bytes]:
    """Runs a program with up to 192 bytes of `arguments`, and gives its answer.

    If it returns 1 that raises `NotFound`, and from 2 on `CoreError`.
    """
    return Request(
        lambda _: Attempt(
            Draft.run_program(program.number, copied(arguments)).room(max_output), bytes
        )
    )
