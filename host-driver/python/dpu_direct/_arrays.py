"""NumPy's arrays as the inputs and outputs of collectives. Only this module needs NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._buffers import Buffer, view

Array = NDArray[Any]


def array_of(buffer: Buffer) -> Array:
    """An array over the same memory. A list or a number has none, and is refused."""
    try:
        array = buffer if isinstance(buffer, np.ndarray) else np.asarray(memoryview(buffer))
    except TypeError:
        raise TypeError(f"expected an array or a buffer, not {type(buffer).__name__}") from None
    if array.dtype.hasobject:
        raise TypeError("an array of Python objects cannot be sent")
    return np.asarray(array)


def element(array: Array, dtype: Any) -> str:
    """The name of its elements' type, or of the `dtype` whose bits or bytes it holds."""
    if dtype is None:
        return str(array.dtype.name)
    # NumPy by itself does not know this one.
    is_bfloat = isinstance(dtype, str) and dtype == "bfloat16"
    name, size = (dtype, 2) if is_bfloat else (np.dtype(dtype).name, np.dtype(dtype).itemsize)
    if array.itemsize not in (1, size):
        raise TypeError(f"an array of {array.dtype} cannot hold elements of {name}")
    return str(name)


def _on_the_wire(array: Array) -> np.dtype[Any]:
    return array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else array.dtype


def _bytes(array: Array) -> memoryview:
    # The types that other packages add, such as bfloat16, lack the buffer protocol.
    return view(array.reshape(-1).view(np.uint8))


def source(array: Array) -> memoryview:
    """Its elements in C order, each with the low byte first."""
    return _bytes(np.ascontiguousarray(array, _on_the_wire(array)))


def target(
    like: Array, shape: tuple[int, ...], out: Buffer | None
) -> tuple[memoryview, Callable[[Any], Any]]:
    """Gives memory for the node to write, and a function that makes the result of that.

    That is a new array, or `out`. If `out` overlaps the input `like`, a failure leaves it alone.
    """
    kind = _on_the_wire(like)
    if out is None:
        fresh = np.empty(shape, kind)
        return _bytes(fresh), lambda _: fresh

    array = array_of(out)
    if not array.flags.writeable:
        raise TypeError("a read-only array cannot take the result")
    if _on_the_wire(array) != kind:
        raise TypeError(f"out has elements of {array.dtype}, and the result of {kind}")
    if array.size != np.prod(shape, dtype=int):
        raise ValueError(f"out has the shape {array.shape}, and the result {shape}")
    if array.flags.c_contiguous and array.dtype == kind and not np.may_share_memory(array, like):
        return _bytes(array), lambda _: out

    stand_in = np.empty(array.shape, kind)

    def copy(_: object) -> Buffer:
        array[...] = stand_in
        return out

    return _bytes(stand_in), copy
