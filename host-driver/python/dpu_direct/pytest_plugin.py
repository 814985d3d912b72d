"""The fixtures `dpu_node` and `dpu_simulation`. pytest finds them by itself."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import pytest

from .connection import Connection, connect
from .errors import SimulatorFailed
from .simulation import Simulation, simulate

_Start = Callable[[Path | None, tuple[str, ...]], Simulation]


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "connect every dpu_node to this running node, with DPU_CREDENTIALS"
    parser.addoption("--dpu-node", metavar="ADDRESS", help=meaning)


def pytest_configure(config: pytest.Config) -> None:
    meaning = "the node of the fixture dpu_node, with a path that starts at the test's file"
    config.addinivalue_line("markers", f"dpu(config=None, flags=()): {meaning}")


@pytest.fixture(scope="session")
def _dpu_simulations() -> Iterator[_Start]:
    """Starts each kind of node once, even if that fails."""
    started: dict[object, Simulation | SimulatorFailed] = {}

    def start(config: Path | None, flags: tuple[str, ...]) -> Simulation:
        if (config, flags) not in started:
            try:
                started[config, flags] = running.enter_context(simulate(config, flags=flags))
            except SimulatorFailed as failure:
                started[config, flags] = failure
        outcome = started[config, flags]
        if isinstance(outcome, SimulatorFailed):
            pytest.fail(str(outcome), pytrace=False)
        return outcome

    with ExitStack() as running:
        yield start


@pytest.fixture
def dpu_simulation(request: pytest.FixtureRequest, _dpu_simulations: _Start) -> Simulation:
    """The simulated node that the test's mark `dpu` describes, or the default one."""

    def start(config: str | Path | None = None, flags: Sequence[str] = ()) -> Simulation:
        path = None if config is None else (request.path.parent / config).resolve()
        return _dpu_simulations(path, tuple(flags))

    mark = request.node.get_closest_marker("dpu")
    return start(*mark.args, **mark.kwargs) if mark else start()


@pytest.fixture
def dpu_node(request: pytest.FixtureRequest) -> Iterator[Connection]:
    """A new connection to the node of the test's mark, or else of `DPU_NODE`, or a default one."""
    address = request.config.getoption("--dpu-node")
    if not address and not request.node.get_closest_marker("dpu"):
        address = os.environ.get("DPU_NODE")
    with (
        connect(address) if address else request.getfixturevalue("dpu_simulation").connect() as node
    ):
        yield node
