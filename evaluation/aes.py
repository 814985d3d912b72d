"""AES: chosen cases, and goodput by request size beside what else could do the work."""

import math
from statistics import mean

from . import chart, cpu
from .lab import Lab, Run
from .page import Results, size_name, table

KIB, MIB = 1 << 10, 1 << 20
MODES = ["ctr", "gcm"]
SIZES = [64, 256, KIB, 4 * KIB, 16 * KIB, 128 * KIB, MIB]
ALL_FAULTS = "--loss 0.01 --reorder 0.01 --duplicate 0.01 --corrupt 0.01"

WIRE = "Wire's limit, computed"
NODE, NODE_SINGLY = "Node, simulated", "Node singly, simulated"
CORE, CORE_SINGLY = "Local core, simulated", "Local core singly, simulated"
PLAIN, AES_NI, AES_NI_4 = "CPU without AES-NI, measured", "AES-NI, measured", "AES-NI × 4, measured"


def cases(lab: Lab) -> Results:
    large = f"--size {size_name(lab.scaled(8 * MIB))} --requests 1"
    small = f"--size 4KiB --requests {lab.scaled(2048)} --clients 16"
    seeds = [f"--seed {seed}" for seed in range(lab.scaled(10))]
    rows = [
        ("One 8 MiB request, MTU 4096", [large], f"`{large}`"),
        ("At MTU 1024", [f"{large} --mtu 1024"], "Those, and `--mtu 1024`"),
        (
            "With 0.1% loss: the mean of seeds 0 to 9, and the worst",
            [f"{large} --loss 0.001 {seed}" for seed in seeds],
            "Those, and `--loss 0.001 --seed N`",
        ),
        ("16 clients, 4 KiB requests, depth 8", [small], f"`{small}`"),
        ("With all faults", [f"{small} {ALL_FAULTS}"], ""),
    ]

    def start(flags: list[str]) -> list[list[Run]]:
        return [[lab.dpu(f"bench aes --mode {mode} {it}") for it in flags] for mode in MODES]

    def goodput(runs: list[Run]) -> str:
        rates = [run["goodput_gbps"] for run in runs]
        return f"{mean(rates):.1f}" + (f", {min(rates):.1f}" if len(rates) > 1 else "")

    started = [(case, start(flags), shown) for case, flags, shown in rows]
    idle = "--size 64 --requests 1"
    latencies = [f"{run['client_latency_ns']['p50'] / 1000:.1f} µs" for [run] in start([idle])]
    cells = [[case, *map(goodput, runs), shown] for case, runs, shown in started]
    cells.append(["A 64-byte request on an idle node, at its client", *latencies, f"`{idle}`"])
    return {"aes": table(["Case", "CTR, Gb/s", "GCM, Gb/s", "`dpu bench aes` with"], cells)}


def wire_limit(mode: str, size: int) -> float:
    """The goodput if nothing but a request's own frames filled the link: no ACK, and no pause."""
    # Preamble, gap and FCS; Ethernet, IPv4, UDP, BTH and ICRC.
    frame = 24 + 14 + 20 + 8 + 12 + 4
    reth, deth, immediate, request_header, tag, receipt = 16, 8, 4, 56, 16, 8
    packets, reads = math.ceil(size / 4096), math.ceil(size / (16 * KIB))
    inbound = frame + deth + request_header + (40 if mode == "gcm" else 24) + packets * frame
    outbound = (reads + packets) * (frame + reth) + immediate
    outbound += frame + reth + tag if mode == "gcm" else 0
    outbound += frame + reth + receipt if size >= 16 * KIB - 1 else 0
    return 100 * size / (size + max(inbound, outbound))


def sweep(lab: Lab, mode: str) -> dict[str, list[float]]:
    """Each series' Gb/s at each of `SIZES`."""
    runs: dict[str, list[Run]] = {}
    for size in SIZES:
        requests = lab.scaled(min(max(8 * MIB // size, 16), 16384))
        common = f"--mode {mode} --size {size_name(size)}"
        many = f"{common} --requests {requests} --depth 16"
        singly = f"{common} --requests 1 --depth 1"
        for name, run in {
            NODE: lab.dpu(f"bench aes {many} --clients {min(requests, 32)}"),
            NODE_SINGLY: lab.dpu(f"bench aes {singly}"),
            CORE: lab.dpu(f"bench aes-core {common} --requests {requests} --depth 64"),
            CORE_SINGLY: lab.dpu(f"bench aes-core {singly}"),
        }.items():
            runs.setdefault(name, []).append(run)
    timed = {
        name: [cpu.start(lab, mode, size, instructions, threads) for size in SIZES]
        for name, instructions, threads in [
            (PLAIN, False, 1),
            (AES_NI, True, 1),
            (AES_NI_4, True, 4),
        ]
    }
    return {
        WIRE: [wire_limit(mode, size) for size in SIZES],
        **{name: [run["goodput_gbps"] for run in series] for name, series in runs.items()},
        **{name: [cpu.gigabits(run) for run in series] for name, series in timed.items()},
    }


def sizes(lab: Lab) -> Results:
    results = {
        "machine": f"Measured figures are from {cpu.description()}, with {cpu.openssl_version(lab)}."
    }
    for mode in MODES:
        series = sweep(lab, mode)
        rows = [
            [name, *(f"{rate:.{1 if rate >= 1 else 2}f}" for rate in rates)]
            for name, rates in series.items()
        ]
        title, plot = f"AES-128-{mode.upper()}", f"aes-{mode}.svg"
        rates = table([f"{title}, Gb/s", *map(size_name, SIZES)], rows)
        results[f"aes-{mode}-sizes"] = (
            f"![{title}: goodput by request size](plots/{plot})\n\n{rates}"
        )
        results[plot] = draw(f"{title}: goodput by request size", series)
    return results


def draw(title: str, series: dict[str, list[float]]) -> str:
    colours = {
        WIRE: 5,
        NODE: 0,
        NODE_SINGLY: 0,
        CORE: 2,
        CORE_SINGLY: 2,
        PLAIN: 4,
        AES_NI: 1,
        AES_NI_4: 1,
    }
    dashed = (NODE_SINGLY, CORE_SINGLY, AES_NI)
    lines = [
        chart.line(name, chart.by_size(SIZES, rates), colours[name], name in dashed)
        for name, rates in series.items()
    ]
    across = chart.size_axis("Request size (bytes)", SIZES)
    return chart.svg(title, across, chart.axis("Goodput (Gb/s)", 0, 100), lines)
