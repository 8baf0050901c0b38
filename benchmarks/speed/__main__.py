"""`make bench [DURATION=30s] [ROUTES=...] [ONLY=PART,...] [BASELINE=REVISION]`."""

import argparse
import contextlib
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator

from benchmarks.speed import all_routes, rival, scaling
from benchmarks.speed.campaigns import CORE, ORT, NotMeasured, Trees, campaign, heading, row, trees
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation.inputs import items, parse_duration
from seqfuzz.fuzz.installation.selection import parse_routes

PARTS = ("routes", "nnsmith", "core", "reach", "start", "workers", "coordinator", "reference")
HOUR = "hour"  # Only when it is named.

Part = Callable[[], Iterator[str]]


def each_route(routes: Iterable[str], seconds: float, versions: Trees) -> Iterator[str]:
    yield heading()
    for route, (name, tree) in itertools.product(routes, versions.items()):
        label = f"`{route}`" + f", {name}" * (len(versions) > 1)
        try:
            yield row(label, campaign(route, seconds, tree=tree))
        except NotMeasured as error:
            yield f"| {label} | not measured: {error} |"


def core(seconds: float, versions: Trees) -> Iterator[str]:
    yield heading()
    for name, tree in versions.items():
        yield row(f"The five core routes, {name}", campaign(CORE, 5 * seconds, tree=tree))


def main() -> int:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument("--duration", default="30s", help="of each campaign")
    parser.add_argument("--routes", default="", help="only these, and NNSmith beside its rival")
    parser.add_argument("--only", default="", help=", ".join([*PARTS, HOUR]))
    parser.add_argument("--baseline", default="", help="a git revision to measure as well")
    given = parser.parse_args()
    with contextlib.ExitStack() as stack:
        try:
            seconds = parse_duration(given.duration)
            routes = [route.name for route in parse_routes(given.routes)]
            versions = stack.enter_context(trees(given.baseline))
        except (BadInput, NotMeasured) as error:
            parser.error(str(error))
        parts: dict[str, Part] = {
            "routes": lambda: each_route(routes, seconds, versions),
            "nnsmith": lambda: rival.compare(versions),
            "core": lambda: core(seconds, versions),
            "reach": lambda: all_routes.reach(versions),
            "start": scaling.start,
            "workers": lambda: scaling.workers(seconds),
            "coordinator": lambda: scaling.coordinator(seconds),
            "reference": scaling.reference,
            HOUR: lambda: all_routes.long_run(versions, 3600),
        }
        chosen = items(given.only) or (PARTS[: 1 + (ORT in routes)] if given.routes else PARTS)
        if unknown := set(chosen).difference(parts):
            parser.error(f"there is no part {min(unknown)!r}. Choose from {', '.join(parts)}.")
        measured = [_print(name, parts[name]) for name in chosen]
    return 0 if all(measured) else 1


def _print(name: str, part: Part) -> bool:
    try:
        for line in part():
            print(line, flush=True)
    except (BadInput, NotMeasured) as error:
        print(f"{name} was not measured: {error}\n", file=sys.stderr)
        return False
    print()
    return True


if __name__ == "__main__":
    sys.exit(main())
