"""Any object with the buffer protocol, as a run of bytes."""

from typing import Any, TypeAlias

# The standard library has a name for this only from 3.12, where NumPy's arrays declare it too.
Buffer: TypeAlias = Any


def _whole(buffer: Buffer) -> memoryview:
    whole = memoryview(buffer)
    # The names of a structure's fields are between colons.
    if "O" in "".join(whole.format.split(":")[::2]):
        raise TypeError("a buffer of Python objects has no bytes to send")
    return whole


def view(buffer: Buffer) -> memoryview:
    """Its own memory, as bytes."""
    whole = _whole(buffer)
    if not whole.c_contiguous:
        raise TypeError("the buffer is not contiguous")
    # `cast` refuses a shape that has a 0.
    return whole.cast("B") if whole.nbytes else memoryview(bytearray())


def readable(buffer: Buffer) -> memoryview:
    """Its bytes in C order, which are copied if they lie apart."""
    whole = _whole(buffer)
    return view(whole if whole.c_contiguous else whole.tobytes())


def copied(buffer: Buffer) -> bytes:
    """Its bytes. `bytes` itself would take a number too."""
    return _whole(buffer).tobytes()


def encoded(text: str | Buffer) -> Buffer:
    """A key or a value of the cache, which may be text."""
    return text.encode() if isinstance(text, str) else text
