"""Any object with the buffer protocol, as a run of bytes."""

from typing import Any, TypeAlias

# The standard library has a name for this only from 3.12, where NumPy's arrays declare it too.
Buffer: TypeAlias = Any


def view(buffer: Buffer) -> memoryview:
    """Its own memory, as bytes."""
    whole = memoryview(buffer)
    if not whole.c_contiguous:
        raise TypeError("the buffer is not contiguous")
    # `cast` refuses a shape that has a 0.
    return whole.cast("B") if whole.nbytes else memoryview(bytearray())


def readable(buffer: Buffer) -> memoryview:
    """Its bytes in C order, which are copied if they lie apart."""
    whole = memoryview(buffer)
    return view(whole if whole.c_contiguous else whole.tobytes())


def copied(buffer: Buffer) -> bytes:
    """Its bytes. `bytes` itself would take a number too."""
    return memoryview(buffer).tobytes()


def encoded(text: str | Buffer) -> Buffer:
    """A key or a value of the cache, which may be text."""
    return text.encode() if isinstance(text, str) else text
