"""The arguments of a chain's steps, for the `steps` of `call` and `call_into`."""

from collections.abc import Callable
from dataclasses import dataclass

from ._arguments import Arguments, with_arguments
from ._buffers import Buffer, copied
from ._native import Draft

__all__ = ["Step", "aes_ctr", "aes_gcm_decrypt", "aes_gcm_encrypt", "call"]


@dataclass(frozen=True)
class Step:
    """What one step is told. The functions of this module make these."""

    _draft: Callable[[], Draft]


def call(accelerator: str, arguments: Arguments) -> Step:
    """Gives the step of this name its `arguments`: bytes, or a mapping of their names."""
    return Step(lambda: with_arguments(accelerator, arguments))


def aes_ctr(iv: Buffer) -> Step:
    """Encrypts or decrypts with the key of `load_aes_key`, from a counter block of 16 bytes."""
    return Step(lambda: Draft.aes_ctr(copied(iv)))


def aes_gcm_encrypt(iv: Buffer, associated: Buffer = b"") -> Step:
    """Gives the ciphertext and its tag. Only a chain's first step takes `associated` data."""
    return Step(lambda: Draft.aes_gcm_encrypt(copied(iv), copied(associated)))


def aes_gcm_decrypt(iv: Buffer, associated: Buffer = b"") -> Step:
    """As a chain's first step, gives the plaintext. After `BadTag` the chain gives nothing."""
    return Step(lambda: Draft.aes_gcm_decrypt(copied(iv), copied(associated)))
