"""What is each way of steering worth? `python -m benchmarks.power.neighbours [CASES]`

Each route judges as many cases of each kind. A mutant's hit counts only if its parent does not show
that bug on the route, so each bug is met as if it were unknown.
"""

import functools
import itertools
import random
import sys
from collections.abc import Iterable, Iterator, Mapping

import attrs

from benchmarks.power.mutants import cases_near
from benchmarks.speed.campaigns import cells, header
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
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.drawing.keyed import CaseSource, draw_by_key
from seqfuzz.strategies.features import Features
from seqfuzz.strategies.rules.scope import Scope
from seqfuzz.strategies.rules.table import SWITCHES

MEASURED = ("onnx/onnxruntime", "onnx/openvino", "openvino")  # Those that report their kernels.
# Half of the varied ones are ordinary, and half are near a case that reached a new kernel.
KINDS = ("Ordinary", "Aimed", "Mutated", "Varied")


@attrs.define
class Met:
    bugs: set[str] = attrs.field(factory=set)
    kernels: set[str] = attrs.field(factory=set)

    @staticmethod
    def by_any(parts: Iterable["Met"]) -> "Met":
        whole = Met()
        for part in parts:
            whole.bugs |= part.bugs
            whole.kernels |= part.kernels
        return whole

    def without(self, other: "Met") -> "Met":
        return Met(self.bugs - other.bugs, self.kernels - other.kernels)

    def __str__(self) -> str:
        return f"{len(self.bugs)}, {len(self.kernels)}"


def aims(scope: Scope) -> Iterator[Features]:
    steering = Steering(scope, frozenset({Steer.PAIRS}), StartingCorpus())
    for index in itertools.count():
        aim = steering.recipe(index, f"neighbours/{index}").aim
        steering.settle(index, aim, pack(aim))
        yield from filter(None, [aim])


def met_by(suite: Suite, entries: Mapping[str, Entry], kind: str, cases: int) -> Met:
    scope = suite.target.route.scope(Device.CPU, frozenset(), frozenset())
    source, aimed, ignored = CaseSource(scope), aims(scope), SWITCHES - scope.switches
    parents = [i for i, e in sorted(entries.items()) if scope.allows(e.case_features - ignored)]
    met, kept, chance = Met(), list[Case](), random.Random(0)

    def original(identifier: str) -> str:
        return identifier and (entries[identifier].duplicate_of or identifier)

    @functools.cache
    def shown_by(parent: str) -> set[str]:
        return {original(parent), original(suite.check(entries[parent].drawn).known)}

    for index in range(cases):
        key, inherited = f"{kind}/{index}", set[str]()
        if kind == "Mutated":
            inherited = shown_by(parent := chance.choice(parents))
            case = draw_by_key(cases_near(entries[parent].drawn, scope), key)
        elif kind == "Varied" and kept and index % 2:
            case = draw_by_key(cases_near(chance.choice(kept), scope), key)
        else:
            recipe = Recipe(next(aimed)) if kind == "Aimed" else Recipe()
            case = recipe.draw(source, key, StartingCorpus())
        if case is None:
            continue
        seen = suite.runner.observe(case, suite.target, with_kernels=True)
        if not seen.kernels <= met.kernels:
            met.kernels |= seen.kernels
            kept.append(case)
        bug = original(suite.check(case).known) if seen.outcome.verdict.is_failure else ""
        met.bugs |= {bug} - inherited - {""}
    return met


def main(cases: int = 400) -> None:
    entries = {entry.id: entry for entry in load_corpus([BUNDLED]).entries.values()}
    rows: list[list[Met]] = []
    print(header(f"Distinct bugs and kernels in {cases} cases", *KINDS))
    for name in MEASURED:
        with Runner(WorkerSettings()) as runner:
            suite = Suite(runner, Target(ROUTES[name]), known_bugs([BUNDLED]))
            rows.append([met_by(suite, entries, kind, cases) for kind in KINDS])
        print(cells(f"`{name}`", *rows[-1]), flush=True)
    met = [Met.by_any(column) for column in zip(*rows, strict=True)]
    alone = (each.without(Met.by_any(m for m in met if m is not each)) for each in met)
    print(cells("**On any of them**", *met))
    print(cells("**By this kind alone**", *alone))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
