"""Does mutating one entry lead to other bugs? `python -m benchmarks.power.neighbours [CASES]`

Each route judges as many ordinary, aimed and mutated cases. A mutant's hit counts only if its
parent does not show that bug on the route, so each bug is met as if it were unknown.
"""

import collections
import itertools
import sys
from collections.abc import Iterator, Mapping

from seqfuzz.fuzz.campaign.steering.pair_counts import pack
from seqfuzz.fuzz.campaign.steering.recipes import Recipe, StartingCorpus, Steer, Steering
from seqfuzz.fuzz.conformance.suite import Suite
from seqfuzz.fuzz.store.corpus import BUNDLED, known_bugs, load_corpus
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.rules.scope import Scope

MEASURED = ("onnx/onnxruntime", "onnx/openvino", "openvino", "torch", "flatbuffer/litert")
KINDS = ("Ordinary", "Aimed", "Mutated")


def recipes(scope: Scope, entries: Mapping[str, Entry], kind: str) -> Iterator[Recipe]:
    steering = Steering(
        scope, frozenset(Steer), StartingCorpus({i: e.drawn for i, e in entries.items()})
    )
    for index in itertools.count():
        recipe = steering.recipe(index, f"neighbours/{index}")
        steering.settle(index, recipe.aim, pack(recipe.aim))
        if kind == ("Mutated" if recipe.parent else "Aimed" if recipe.aim else "Ordinary"):
            yield recipe


def bugs_met(suite: Suite, entries: Mapping[str, Entry], kind: str, cases: int) -> Iterator[str]:
    source = CaseSource(suite.target.route.scope(Device.CPU, frozenset(), frozenset()))
    starting, shown_by = StartingCorpus({i: entry.drawn for i, entry in entries.items()}), {"": ""}

    def original(identifier: str) -> str:
        return identifier and (entries[identifier].duplicate_of or identifier)

    for index, recipe in enumerate(itertools.islice(recipes(source.scope, entries, kind), cases)):
        if recipe.parent not in shown_by:
            shown_by[recipe.parent] = original(suite.check(starting.parents[recipe.parent]).known)
        case = recipe.draw(source, f"{kind}/{index}", starting)
        bug = original(suite.check(case).known) if case else ""
        if bug and bug not in (original(recipe.parent), shown_by[recipe.parent]):
            yield bug


def main(cases: int = 400) -> None:
    entries = {entry.id: entry for entry in load_corpus([BUNDLED]).entries.values()}
    met: dict[str, set[str]] = collections.defaultdict(set)
    print(f"| Distinct bugs in {cases} cases | {' | '.join(KINDS)} |\n|{'---|' * 4}")
    for name in MEASURED:
        with Runner(WorkerSettings()) as runner:
            suite = Suite(runner, Target(ROUTES[name]), known_bugs([BUNDLED]))
            found = {kind: set(bugs_met(suite, entries, kind, cases)) for kind in KINDS}
        for kind, bugs in found.items():
            met[kind] |= bugs
        print(f"| `{name}` | {' | '.join(str(len(found[kind])) for kind in KINDS)} |", flush=True)
    alone = (met[kind].difference(*(met[k] for k in KINDS if k != kind)) for kind in KINDS)
    print(f"| **On any of them** | {' | '.join(str(len(met[kind])) for kind in KINDS)} |")
    print(f"| **By this kind alone** | {' | '.join(str(len(bugs)) for bugs in alone)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
