import random
import zlib

import pytest


@pytest.mark.dpu("node.toml")
def test_zlib_restores_every_input(dpu_node):
    for data in (bytes(random.Random(n).choices(b"aaab\0", k=13 * n)) for n in range(100)):
        assert zlib.decompress(dpu_node.call("deflate", data)) == data
