"""The requests for any accelerator, and for AES."""

from collections.abc import Callable, Sequence

from ._arguments import Arguments, with_arguments
from ._buffers import Buffer, copied, readable, view
from ._native import Draft
from ._request import Attempt, Member, Request
from .steps import Step

_GCM_TAG_BYTES = 16
_MAX_BUFFER_BYTES = 2**32 - 1


def _transform(
    draft: Callable[[], Draft], data: Buffer, room: Callable[[int], int]
) -> Request[bytes]:
    def prepare(_: Member) -> Attempt[bytes]:
        source = readable(data)
        return Attempt(draft().input(source).room(room(len(source))), bytes)

    return Request(prepare)


def _draft(accelerator: str, arguments: Arguments, steps: Sequence[Step]) -> Draft:
    draft = with_arguments(accelerator, arguments)
    for step in steps:
        if not isinstance(step, Step):
            raise TypeError(f"a step comes from dpu_direct.steps, and is no {type(step).__name__}")
        draft = draft.step(step._draft())
    return draft


def call(
    accelerator: str,
    data: Buffer = b"",
    *,
    arguments: Arguments = b"",
    steps: Sequence[Step] = (),
    max_output: int | None = None,
) -> Request[bytes]:
    """Sends `data` through any accelerator, with up to 200 bytes of `arguments`.

    Those may also be a mapping, for a core whose arguments have names.
    A result longer than `max_output`, by default twice the input and 64 KiB, raises `Overflow`.
    A chain takes the arguments of its `steps`, which `dpu_direct.steps` makes.
    """
    if max_output is not None and not 0 <= max_output <= _MAX_BUFFER_BYTES:
        raise ValueError(f"max_output is from 0 to {_MAX_BUFFER_BYTES}, not {max_output}")

    def room(length: int) -> int:
        return min(2 * length + 65536, _MAX_BUFFER_BYTES) if max_output is None else max_output

    return _transform(lambda: _draft(accelerator, arguments, steps), data, room)


def call_into(
    accelerator: str,
    data: Buffer,
    out: Buffer,
    *,
    arguments: Arguments = b"",
    steps: Sequence[Step] = (),
) -> Request[int]:
    """As `call`, but the node writes the result into `out`. Gives the result's length."""

    def prepare(_: Member) -> Attempt[int]:
        draft = _draft(accelerator, arguments, steps)
        return Attempt(draft.input(readable(data)).output(view(out)), int)

    return Request(prepare)


def aes_ctr(iv: Buffer, data: Buffer) -> Request[bytes]:
    """Encrypts or decrypts with the key of `load_aes_key`, from a counter block of 16 bytes."""
    return _transform(lambda: Draft.aes_ctr(copied(iv)), data, lambda length: length)


def aes_ctr_into(iv: Buffer, data: Buffer, out: Buffer) -> Request[int]:
    """As `aes_ctr`, but the node writes the result into `out`. Gives the result's length."""
    return Request(
        lambda _: Attempt(Draft.aes_ctr(copied(iv)).input(readable(data)).output(view(out)), int)
    )


def aes_gcm_encrypt(iv: Buffer, data: Buffer, associated: Buffer = b"") -> Request[bytes]:
    """Gives the ciphertext and its tag, with the key of `load_aes_gcm_key`. An IV has 12 bytes."""
    return _transform(
        lambda: Draft.aes_gcm_encrypt(copied(iv), copied(associated)),
        data,
        lambda length: length + _GCM_TAG_BYTES,
    )


def aes_gcm_decrypt(iv: Buffer, data: Buffer, associated: Buffer = b"") -> Request[bytes]:
    """Gives the plaintext of a ciphertext with its tag, or raises `BadTag`."""
    return _transform(
        lambda: Draft.aes_gcm_decrypt(copied(iv), copied(associated)), data, lambda length: length
    )
