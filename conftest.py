"""What the tests and the corpus share: workers, and the split into quick and slow routes."""

import attrs
import pytest

from seqfuzz.fuzz.installation.selection import parse_interpreter
from seqfuzz.oracles.backends.routes import BUILT_IN, ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import NO_EMULATOR

QUICK_ROUTES = (
    *("onnx/onnxruntime", "openvino", "onnx/openvino", "torch", "keras"),
    *("flatbuffer/litert", "flatbuffer/tflite-micro", "onnx/reference"),
)


def pytest_addoption(parser):
    parser.addoption("--only", choices=["quick", "slow"], help="Which routes' tests to run [all].")
    parser.addoption("--emulate", action="store_true", help="Run the gpu tests on software GPUs.")


def route_of(item):
    marker = item.get_closest_marker("route")
    name = marker and marker.args[0].partition("@")[0]
    return name if name in ROUTES else None


def pytest_collection_modifyitems(config, items):
    # Importing is most of a slow route's cost, so each route's tests stand together.
    order = [None, *ROUTES]
    items.sort(key=lambda item: order.index(route_of(item)))
    slow = [
        item
        for item in items
        if route_of(item) not in (None, *QUICK_ROUTES) or item.get_closest_marker("slow")
    ]
    if config.getoption("--only") == "slow":
        items[:] = slow
    elif config.getoption("--only") == "quick":
        items[:] = [item for item in items if item not in slow]


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("--only") == "quick":
        slow = [route.name for route in BUILT_IN if route.name not in QUICK_ROUTES]
        terminalreporter.section(
            f"skipped: the tests and corpus entries of {len(slow)} slow routes"
        )
        terminalreporter.line(f"{', '.join(slow)}\n`make conformance` runs them.")


@pytest.fixture(scope="session")
def settings():
    return attrs.evolve(parse_interpreter(None), timeout=60)


@pytest.fixture(scope="session")
def emulated(settings, request):
    """Whether the `gpu` tests run on the software GPUs."""
    if request.config.getoption("--emulate") and settings.emulator is None:
        pytest.exit(NO_EMULATOR, 2)
    return request.config.getoption("--emulate")


@pytest.fixture(scope="session")
def runner(settings):
    with Runner(settings) as shared:
        yield shared
