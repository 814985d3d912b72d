"""Area and depth, as Yosys estimates them."""

from .lab import Lab, Report, Run
from .page import Results, table

RESOURCES = ["total_luts", "bram36", "uram"]
# Smaller blocks count only in the whole.
BLOCKS = {
    "roce": "The RoCEv2 engine",
    "rmt": "The match-action pipeline",
    "aes": "AES, with its adapter",
    "kv": "The key-value cache",
    "reduce": "The reducer",
    "noc": "The NoC",
    "shared_sram": "The shared SRAM",
    "gate": "The gate",
}


def blocks(lab: Lab) -> Results:
    def row(name: str, block: Report | Run) -> list[str]:
        return [name, *(f"{block[key]:,g}" for key in [*RESOURCES, "levels"])]

    # Yosys takes every core, and the plugin finds the node's modules in its cache.
    node, plugin = lab.dpu("synth", timed=True), lab.dpu("synth --board u50", timed=True)
    rows = [row(name, node["blocks"][key]) for key, name in BLOCKS.items() if key in node["blocks"]]
    die = [plugin["board"]["die_percent"][key.removeprefix("total_")] for key in RESOURCES]
    rows += [
        row("**The default node**, with its other blocks", node),
        row("**The plugin**: `--board u50`", plugin),
        ["Its share of one die of a U50", *(f"{share:.0f}%" for share in die), ""],
        ["The project's budget, for the node", "270,000", "760", "280", "10"],
    ]
    return {"area": table(["Block", "LUTs", "BRAM36", "URAM", "Levels"], rows)}
