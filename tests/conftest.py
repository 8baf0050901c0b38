import os

import hypothesis
import pytest

from seqfuzz.oracles.availability import absence, find_gpus, survey
from seqfuzz.oracles.backends.named_routes import MARK, route_named
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from tests.support import ROOT

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=hypothesis.HealthCheck,
)
hypothesis.settings.load_profile("seeded")

# The commands that tests start find this checkout from any folder, installed or not.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))


@pytest.fixture(autouse=True)
def _only_built_in_routes():
    """A variant that a test names joins the table, where the next test would find it."""
    for name in [name for name in ROUTES if MARK in name]:
        del ROUTES[name]


@pytest.fixture(scope="session")
def installation(settings):
    return survey(settings, ROUTES.values())


@pytest.fixture(scope="session")
def gpus(installation, runner, emulated):
    return find_gpus(list(ROUTES.values()), installation, runner, emulated)


@pytest.fixture(scope="session")
def target(installation, runner, emulated, request):
    """Returns the named route on a device, or skips the test with the reason."""

    def find(name, device=Device.CPU):
        route = route_named(name)
        device = Device.GPU if route.gpu_only else device
        if missing := installation.missing(route) or absence(route, runner):
            pytest.skip(missing)
        if device is Device.GPU and (why_not := request.getfixturevalue("gpus")[name].why_not):
            pytest.skip(f"no GPU: {why_not}")
        return Target(route, device, emulated)

    return find
