"""The fixtures `dpu_node` and `dpu_simulation`. pytest finds them by itself."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import pytest

from .connection import Connection
from .errors import SimulatorFailed
from .simulation import Simulation, simulate

_Start = Callable[[Path | None, Sequence[str]], Simulation]


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "connect every dpu_node to this running node, with DPU_CREDENTIALS"
    parser.addoption("--dpu-node", metavar="ADDRESS", help=meaning)


def pytest_configure(config: pytest.Config) -> None:
    meaning = "the node of the fixture dpu_node, relative to the test's folder"
    config.addinivalue_line("markers", f"dpu(config=None, flags=()): {meaning}")


@pytest.fixture(scope="session")
def _dpu_simulations() -> Iterator[_Start]:
    """Starts each kind of node once, even if that fails."""
    started: dict[object, Simulation | SimulatorFailed] = {}

    def start(config: Path | None, flags: Sequence[str]) -> Simulation:
        kind = config, tuple(flags)
        if kind not in started:
            try:
                started[kind] = running.enter_context(simulate(config, flags=flags))
            except SimulatorFailed as failure:
                started[kind] = failure
        outcome = started[kind]
        if isinstance(outcome, SimulatorFailed):
            pytest.fail(str(outcome), pytrace=False)
        return outcome

    with ExitStack() as running:
        yield start


@pytest.fixture
def dpu_simulation(request: pytest.FixtureRequest, _dpu_simulations: _Start) -> Simulation:
    """The node of `--dpu-node`, or else of the test's mark, or of `DPU_NODE`, or a default one."""

    def start(config: str | Path | None = None, flags: Sequence[str] = ()) -> Simulation:
        path = None if config is None else (request.path.parent / config).resolve()
        return _dpu_simulations(path, flags)

    mark = request.node.get_closest_marker("dpu")
    address = request.config.getoption("--dpu-node") or (not mark and os.environ.get("DPU_NODE"))
    if address:
        credentials = os.environ.get("DPU_CREDENTIALS") or pytest.fail("DPU_CREDENTIALS is not set")
        return Simulation(address, credentials)
    return start(*mark.args, **mark.kwargs) if mark else start()


@pytest.fixture
def dpu_node(dpu_simulation: Simulation) -> Iterator[Connection]:
    """A new connection to `dpu_simulation`."""
    with dpu_simulation.connect() as node:
        yield node
