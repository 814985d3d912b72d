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
    "die_links": "The links between its dies",
}
BOARDS = ["u50", "u55c", "u200", "u250", "u280"]
NETS = {"logic": "That logic drives", "reset": "A reset", "register": "That a register drives"}


def row(name: str, block: Report | Run) -> list[str]:
    return [name, *(f"{round(block[key], 1):,g}" for key in [*RESOURCES, "levels"])]


def optional_blocks(lab: Lab) -> Results:
    rows = [
        row(f"`{name}`", lab.dpu(f"synth --block {name} --config examples/regions.toml", timed=True))
        for name in ["regions", "programs"]
    ]
    return {"optional-area": table(["Estimated", "LUTs", "BRAM36", "URAM", "Levels"], rows)}


def blocks(lab: Lab) -> Results:
    # Yosys takes every core, and the plugin finds the node's modules in its cache.
    node = lab.dpu("synth", timed=True)
    plugins = {board: lab.dpu(f"synth --board {board}", timed=True) for board in BOARDS}
    plugin = plugins["u50"]
    rows = [row(name, node["blocks"][key]) for key, name in BLOCKS.items() if key in node["blocks"]]
    rows += [
        row("**The default node**, with its other blocks", node),
        row("**The plugin**: `--board u50`", plugin),
        ["The project's budget, for the node", "295,000", "", "", "10"],
    ]
    loads = [[name, f"{plugin['fan_out'][key]['loads']:,}"] for key, name in NETS.items()]
    return {
        "area": table(["Block", "LUTs", "BRAM36", "URAM", "Levels"], rows),
        "dies": table(["Board", "Die", "LUTs", "BRAM36", "URAM"], die_rows(plugins)),
        "fan-out": table(["The plugin's net with the most loads", "Loads"], loads),
    }


def die_rows(plugins: dict[str, Run]) -> list[list[str]]:
    shares = ["luts", "bram36", "uram"]
    return [
        [board.upper(), die["name"], *(f"{die['percent'][key]:.1f}%" for key in shares)]
        for board, plugin in plugins.items()
        for die in plugin["dies"]
    ]
