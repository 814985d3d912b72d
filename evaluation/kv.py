"""The key-value cache under YCSB, beside a model of a CPU server that polls RDMA."""

from dataclasses import dataclass
from itertools import accumulate

from . import chart
from .lab import Failure, Lab, Run
from .page import Results, table

WORKLOADS = "abcdf"
PARTS = {
    "client": "Client",
    "wire": "Wire",
    "engine": "Engine",
    "noc": "NoC",
    "accelerator": "Accelerator",
}
# Millions of operations a second, at which latencies are compared. One core can keep up with it.
LIGHT_LOAD = 2
CPU_TRIALS = 10
# A longer tail would leave the plot no room for the rest.
LONGEST_DRAWN_NS = 8000
# A request's DMA into the server's memory, and its reply's way back to the NIC. Each takes what the
# simulated client's NIC takes to reach its own host.
PCIE_NS = 2 * 500


@dataclass(frozen=True)
class Comparison:
    """One workload at `LIGHT_LOAD`, on the node and on the CPU server."""

    node: Run
    trials: list[Run]

    @staticmethod
    def start(lab: Lab, workload: str) -> "Comparison":
        flags = f"--workload {workload} --records {lab.scaled(10000)} --rate {LIGHT_LOAD}"
        on_cpu = f"bench kv-cpu {flags} --ops {lab.scaled(200_000)}"
        return Comparison(
            lab.dpu(f"bench kv {flags} --ops {lab.scaled(2500)} --clients 8 --depth 64"),
            [lab.dpu(f"{on_cpu} --seed {seed}", timed=True) for seed in range(CPU_TRIALS)],
        )

    @property
    def server(self) -> Run:
        """The CPU's best run, so that a shared machine's noise counts least against it."""
        return min(self.trials, key=lambda trial: float(trial["get_latency_ns"]["p99"]))

    def part(self, name: str) -> float:
        return float(self.node["latency_split_ns"][name]["mean"])

    def in_server(self, kind: str, rank: str) -> float:
        """A request's wait and lookup. Near overload that would tell only how long the run was."""
        if self.server["mops"] < 2 * LIGHT_LOAD:
            raise Failure("the CPU server is overloaded: use a release build, on an idle machine")
        return float(self.server[f"{kind}_latency_ns"][rank])

    def path_to_server(self) -> float:
        """The CPU server has the node's clients and link, and a NIC as fast as its engine."""
        return self.part("client") + self.part("wire") + self.part("engine") + PCIE_NS


def saturated(lab: Lab, workload: str) -> Run:
    flags = f"--records {lab.scaled(10000)} --ops {lab.scaled(50000)} --clients 8 --depth 64"
    return lab.dpu(f"bench kv --workload {workload} {flags}")


def cases(lab: Lab) -> Results:
    reads, crowd = f"--workload c --records {lab.scaled(10000)}", "--clients 8 --depth 64"
    large = f"--workload c --records {lab.scaled(3000)} --ops {lab.scaled(20000)}"
    large += f" --value-size 1000 {crowd}"
    half_load = saturated(lab, "c")["mops"] / 2
    rate, in_node = (
        "{0[goodput_gbps]:.1f} Gb/s",
        "p50 {0[node_latency_ns][p50]} ns, p99 {0[node_latency_ns][p99]} ns",
    )
    rows = [
        ("GETs of 1,000-byte values", rate, large),
        ("The same from DRAM of 150 ns", rate, f"{large} --config evaluation/kv-memory.toml"),
        (
            "Batched GETs of 8-byte keys and values",
            "{0[mkeys]:.1f} M keys/s",
            f"{reads} --ops {lab.scaled(200_000)} --value-size 8 --batch 16 {crowd}",
        ),
        (
            "A million keys in DRAM of 150 ns, uniform GETs",
            "{0[mops]:.1f} M/s, {0[hit_rate]:.1%} hits",
            (
                f"--workload c --records {lab.scaled(1_000_000)} --ops {lab.scaled(100_000)}"
                f" --distribution uniform {crowd} --config evaluation/kv-memory.toml"
            ),
        ),
        (
            "A GET on an idle node, first bit in to first bit out",
            in_node,
            f"{reads} --ops {lab.scaled(200)} --depth 1",
        ),
        (
            "The same with Poisson arrivals at half load",
            in_node,
            f"{reads} --ops {lab.scaled(50000)} {crowd} --rate {half_load:.0f}",
        ),
        (
            "1 M GETs/s beside another tenant's AES",
            in_node + ", beside {0[aes_goodput_gbps]:.1f} Gb/s",
            f"{reads} --ops {lab.scaled(2000)} --rate 1 --beside-aes",
        ),
        (
            "Memory that holds keys and values at the first eviction",
            "{0[memory_used]:.1%}",
            "--fill --value-size 1..4096",
        ),
        (
            "Items of 16 + 16 bytes at the first eviction",
            "{0[records]:,}",
            "--fill --key-size 16 --value-size 16",
        ),
    ]
    runs = [lab.dpu(f"bench kv {flags}") for _, _, flags in rows]
    cells = [[case, form.format(run), f"`{flags}`"] for (case, form, flags), run in zip(rows, runs)]
    return {"kv": table(["Case", "Result", "`dpu bench kv` with"], cells)}


def workloads(lab: Lab) -> Results:
    full = {name.upper(): saturated(lab, name) for name in WORKLOADS}
    light = {name.upper(): Comparison.start(lab, name) for name in WORKLOADS}
    rates = table(
        [
            "Workload",
            "Node, M requests/s, simulated",
            "Its hits",
            "One core's lookups alone, M/s, measured",
        ],
        (
            [
                name,
                f"{run['mops']:.1f}",
                f"{run['hit_rate']:.1%}",
                f"{light[name].server['mops']:.1f}",
            ]
            for name, run in full.items()
        ),
    )
    latencies = table(
        [
            "Workload, ns",
            "Node p50, simulated",
            "p99",
            *PARTS.values(),
            "CPU server p50, modelled",
            "p99",
        ],
        ([name, *latency_cells(it)] for name, it in light.items()),
    )
    plots = "![The distribution of latency](plots/kv-latency.svg)\n\n"
    plots += "![Where the time goes](plots/kv-split.svg)"
    return {
        "kv-rates": rates,
        "kv-latencies": f"{latencies}\n\n{plots}",
        "kv-latency.svg": draw_distributions(light),
        "kv-split.svg": draw_split(light),
    }


def latency_cells(it: Comparison) -> list[str]:
    node = [it.node["client_latency_ns"][rank] for rank in ("p50", "p99")]
    server = [it.path_to_server() + it.in_server("server", rank) for rank in ("p50", "p99")]
    return [f"{nanos:,.0f}" for nanos in [*node, *map(it.part, PARTS), *server]]


def draw_distributions(light: dict[str, Comparison]) -> str:
    def curve(points: list[list[float]], path: float) -> list[tuple[float, float]]:
        drawn = [it for it in points if it[1] <= 0.99 and path + it[0] <= LONGEST_DRAWN_NS]
        return [((path + nanos) / 1000, share) for nanos, share in drawn]

    nodes = {name: curve(it.node["client_latency_cdf"], 0) for name, it in light.items()}
    servers = {
        name: curve(it.server["server_latency_cdf"], it.path_to_server())
        for name, it in light.items()
    }
    lines = []
    for colour, name in enumerate(light):
        lines.append(chart.line(f"{name}: node, simulated", nodes[name], colour))
        lines.append(chart.line(f"{name}: CPU server, modelled", servers[name], colour, True))
    return chart.svg(
        f"YCSB at {LIGHT_LOAD} million operations a second, up to p99 or {LONGEST_DRAWN_NS // 1000} µs",
        chart.axis("Latency at the client (µs)"),
        chart.axis("Share of requests", 0, 1),
        lines,
    )


def draw_split(light: dict[str, Comparison]) -> str:
    edges = [[0.0, *accumulate(it.part(name) / 1000 for name in PARTS)] for it in light.values()]
    heights = range(len(light), 0, -1)
    bars = [
        chart.line(name if y == 1 else "", [(row[part], y), (row[part + 1], y)], part, look="Bar")
        for y, row in zip(heights, edges)
        for part, name in enumerate(PARTS.values())
    ]
    return chart.svg(
        "Where a request's time goes on the node, simulated",
        chart.axis("Mean latency (µs)"),
        chart.axis("YCSB workload", 0, len(light) + 1, marks=zip(heights, light)),
        bars,
    )
