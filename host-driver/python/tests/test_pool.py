"""Pools of nodes."""

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import dpu_direct
from dpu_direct import errors, requests


def test_a_pool_spreads_keys_and_a_node_that_is_down_costs_only_its_own(tmp_path):
    with dpu_direct.simulate(flags=["--nodes", "2"]) as nodes:
        addresses = [*nodes.address.split(","), f"sim:{tmp_path}/absent"]
        with dpu_direct.connect_pool(addresses, nodes.credentials) as pool:
            assert [node.outage is None for node in pool.nodes] == [True, True, False]
            keys = [f"key {number}" for number in range(60)]
            homes = [[key for key in keys if pool.kv_home(key) == node] for node in range(3)]
            pool.run_all(requests.kv_set(key, key) for key in homes[0] + homes[1])
            found = [item and item.value.decode() for item in pool.kv_get_many(keys)]
            assert found == [None if key in homes[2] else key for key in keys]
            assert pool.kv_get(homes[2][0]) is None
            with pytest.raises(errors.NotSent) as failure:
                pool.kv_set(homes[2][0], "lost")
            assert failure.value.__cause__.address == addresses[2]

            pool.load_aes_gcm_key(bytes(16))
            sealed = pool.run_all([requests.aes_gcm_encrypt(bytes(12), b"text")] * 4)
            assert sealed == [AESGCM(bytes(16)).encrypt(bytes(12), b"text", None)] * 4

        with dpu_direct.connect(addresses[1], nodes.credentials) as node:
            assert [node.kv_get(own[0]) is not None for own in homes] == [False, True, False]
        pool = dpu_direct.connect_pool(addresses, nodes.credentials, reports_outages=True)
        with pool, pytest.raises(errors.NotSent):
            pool.kv_get(homes[2][0])
        with pytest.raises(errors.NotSent):
            pool.kv_get(homes[0][0])
