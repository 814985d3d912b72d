"""Chains, against OpenSSL through `cryptography`."""

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from dpu_direct import errors, steps

KEY, IV = bytes(range(16)), bytes(12)
ADD_ONE, DEAF = steps.call("wide", b"\1"), steps.call("wide", b"\4")

pytestmark = pytest.mark.dpu("../../../tests/cli/cores/styles.toml")


def test_each_step_gets_its_arguments(dpu_node):
    dpu_node.load_aes_gcm_key(KEY)
    sealed = dpu_node.call("seal", b"abc", steps=[ADD_ONE, steps.aes_gcm_encrypt(IV)])
    assert sealed == AESGCM(KEY).encrypt(IV, b"bcd", None)
    assert dpu_node.call("open", sealed, steps=[steps.aes_gcm_decrypt(IV), ADD_ONE]) == b"cde"


def test_a_failure_has_its_own_class_and_names_its_step(dpu_node):
    dpu_node.load_aes_gcm_key(KEY)
    out = bytearray(100)
    with pytest.raises(errors.BadTag) as forged:
        dpu_node.call_into("open", bytes(50), out, steps=[steps.aes_gcm_decrypt(IV)])
    assert (forged.value.step, out) == ("aes", bytes(100))
    with pytest.raises(
        errors.AcceleratorTimedOut, match=r"`wide`.*took 0 of 3 bytes and gave none"
    ):
        dpu_node.call("seal", b"abc", steps=[DEAF, steps.aes_gcm_encrypt(IV)])


def test_a_core_and_a_step_take_named_arguments(dpu_node):
    assert dpu_node.call("stalling", b"\1\0", arguments={"offset": 0x102}) == b"\3\1"
    with pytest.raises(errors.BadArguments, match="no argument named `gain`, only: offset"):
        dpu_node.call("stalling", b"\1\0", arguments={"gain": 1})
    with pytest.raises(errors.BadArguments, match=r"`stalling`.*does not fit its 12 bits"):
        dpu_node.call("network", bytes(144), steps=[steps.call("stalling", {"offset": 4096})])
