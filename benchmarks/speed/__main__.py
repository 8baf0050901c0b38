"""`make bench [DURATION=30s] [ROUTES=...] [ONLY=PART,...]`. docs/speed.md has the method."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator

from benchmarks.speed import rival, scaling
from benchmarks.speed.campaigns import CORE, ORT, NotMeasured, campaign, heading, row
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation.inputs import items, parse_duration
from seqfuzz.fuzz.installation.selection import parse_routes

PARTS = ("routes", "nnsmith", "core", "start", "workers", "coordinator", "reference")


def each_route(routes: Iterable[str], seconds: float) -> Iterator[str]:
    yield heading()
    for route in routes:
        try:
            yield row(f"`{route}`", campaign(route, seconds))
        except NotMeasured as error:
            yield f"| `{route}` | not measured: {error} |"


def core(seconds: float) -> Iterator[str]:
    yield heading()
    yield row("The five core routes together", campaign(CORE, 5 * seconds, workers=2))


def main() -> int:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument("--duration", default="30s", help="of each campaign")
    parser.add_argument("--routes", default="", help="only these, and NNSmith beside its rival")
    parser.add_argument("--only", default="", help=", ".join(PARTS))
    given, failures = parser.parse_args(), 0
    try:
        seconds = parse_duration(given.duration)
        routes = [route.name for route in parse_routes(given.routes)]
    except BadInput as error:
        parser.error(str(error))
    chosen = items(given.only) or (PARTS[: 1 + (ORT in routes)] if given.routes else PARTS)
    if unknown := set(chosen).difference(PARTS):
        parser.error(f"there is no part {min(unknown)!r}. Choose from {', '.join(PARTS)}.")
    parts: dict[str, Callable[[], Iterator[str]]] = {
        "routes": lambda: each_route(routes, seconds),
        "nnsmith": rival.compare,
        "core": lambda: core(seconds),
        "start": scaling.start,
        "workers": lambda: scaling.workers(seconds),
        "coordinator": lambda: scaling.coordinator(seconds),
        "reference": scaling.reference,
    }
    for name in chosen:
        try:
            for line in parts[name]():
                print(line, flush=True)
        except (BadInput, NotMeasured) as error:
            print(f"{name} was not measured: {error}", file=sys.stderr)
            failures += 1
        print()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
