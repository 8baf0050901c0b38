"""How much memory routes take, so that a lane runs only as many at once as fit."""

from collections.abc import Iterable

from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device

# Resident MiB for one lane's zygotes and workers. Pages that they share count once for each, so
# the true use is about half of this.
LANE_MEMORY = 2500

# Rough resident MiB after importing. A package on the left includes whatever it imports itself.
_IMPORTED = {"tensorflow": 800, "torch": 260, "keras": 280, "openvino": 80}
_ANY_PROCESS = 70


def lane_memory(devices: Iterable[Device]) -> int:
    """Beside a device's workers, a lane keeps those that try its failures on the CPU."""
    return LANE_MEMORY * (2 if Device.GPU in set(devices) else 1)


def footprint(routes: Iterable[Route]) -> int:
    """A guess in MiB: a worker for each route, and a zygote for each set of imports."""
    sizes = [(route.modules, _size(route)) for route in routes]
    return sum(size for _, size in sizes) + sum(dict(sizes).values())


def _size(route: Route) -> int:
    packages = set(route.packages)
    if "tensorflow" in packages:
        packages.discard("keras")
    return _ANY_PROCESS + sum(_IMPORTED.get(package, 0) for package in packages)


def teams(routes: Iterable[Route]) -> list[list[Route]]:
    """Split the routes, in their order, into groups that fit in a lane together."""
    found: list[list[Route]] = []
    for route in routes:
        if found and footprint([*found[-1], route]) <= LANE_MEMORY:
            found[-1].append(route)
        else:
            found.append([route])
    return found
