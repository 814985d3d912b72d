"""The arguments of a call: bytes, or values by their names."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import cast

from ._buffers import Buffer, copied
from ._native import Draft

Arguments = Buffer | Mapping[str, int | float | Buffer]


def with_arguments(accelerator: str, arguments: Arguments) -> Draft:
    if not isinstance(arguments, Mapping):
        return Draft(accelerator, copied(arguments))
    draft = Draft(accelerator, b"")
    for name, value in arguments.items():
        draft = draft.argument(name, _written(value))
    return draft


def _written(value: object) -> str:
    """A named argument's value, as `dpu call --arg` takes it."""
    if isinstance(value, Integral):
        return str(int(value)) if int(value) < 2**127 else hex(int(value))
    if isinstance(value, Real):
        return repr(float(value))
    return "0x0" + copied(cast(Buffer, value))[::-1].hex()
