"""What users add to a node: match-action programs, and cores of their own."""

import json
import tempfile
from pathlib import Path

from .lab import Lab
from .page import Results, size_name, table

PROGRAMS = {
    "No program": "",
    "VXLAN": "--rmt examples/rmt/vxlan.toml",
    "NAT": "--rmt examples/rmt/nat.toml",
}
CORES = "--config tests/cli/cores/node.toml"
STYLES = "--config tests/cli/cores/styles.toml"


def programs(lab: Lab) -> Results:
    rate, latency = "{0[goodput_gbps]:.1f} Gb/s", "{0[node_latency_ns][max]} ns"
    rows = [
        ("AES-CTR", rate, f"aes --mode ctr --size {size_name(lab.scaled(8 << 20))} --requests 1"),
        (
            "A GET on an idle node, at most",
            latency,
            "kv --workload c --records 100 --ops 200 --depth 1",
        ),
        ("A WRITE's ACK, at most", latency, "rdma --op write --size 64 --messages 2000"),
    ]
    runs = [[lab.dpu(f"bench {flags} {it}") for it in PROGRAMS.values()] for _, _, flags in rows]
    cells = [
        [case, *map(form.format, row), f"`{flags}`"] for (case, form, flags), row in zip(rows, runs)
    ]
    return {"rmt": table(["Case", *PROGRAMS, "`dpu bench` with"], cells)}


def cores(lab: Lab) -> Results:
    rows = {
        "512 bits wide": f"wide --requests {lab.scaled(750)} --depth 32",
        "DEFLATE: two instances, each a byte in every other cycle": "deflate --requests 4",
        "The same, for two clients": "deflate --requests 8 --clients 2",
    }
    runs = [
        lab.dpu(f"bench call {flags} --input LICENSE-APACHE {CORES}") for flags in rows.values()
    ]
    cells = [
        [case, f"{run['input_gbps']:.1f}", f"The {run['bottleneck']}", f"`{flags}`"]
        for (case, flags), run in zip(rows.items(), runs)
    ]
    return {"cores": table(["Core", "Input, Gb/s", "Limit", "`dpu bench call` with"], cells)}


def chains(lab: Lab) -> Results:
    """The cores and the chain `seal`, which is `wide` and then AES-128-GCM."""
    rows = {
        "512 bits wide": ("wide", 8 << 20, 1, 1),
        "The same, in short requests": ("wide", 4 << 10, 1, 2000),
        "The same, for clients that take turns": ("wide", 64 << 10, 4, 128),
        "That core and AES-GCM": ("seal", 8 << 20, 1, 1),
        "That chain, for clients that take turns": ("seal", 64 << 10, 4, 128),
    }
    with tempfile.TemporaryDirectory() as name:
        key = {"accelerator": "aes", "type": "load_key", "usage": "aes_gcm", "key": "00" * 16}
        Path(name, "key").write_text(json.dumps(key))
        sealing = f"--control {name}/key --step aes=01{'00' * 39}"
        runs = []
        for index, (called, size, clients, requests) in enumerate(rows.values()):
            Path(name, str(index)).write_bytes(bytes(size))
            load = f"--clients {clients} --requests {lab.scaled(requests)} --depth {64 // clients}"
            flags = f"{load} {STYLES} {sealing if called == 'seal' else ''}"
            runs.append(lab.dpu(f"bench call {called} --input {name}/{index} {flags}"))
        cells = [
            [case, f"`{called}`", size_name(size), str(clients), f"{run['input_gbps']:.1f}"]
            for (case, (called, size, clients, _)), run in zip(rows.items(), runs)
        ]
    return {"chains": table(["Case", "Called", "Each input", "Clients", "Input, Gb/s"], cells)}
