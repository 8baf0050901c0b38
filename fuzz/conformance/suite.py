"""The conformance suite: what every route has to get right, or else explain by a known bug."""

from collections.abc import Iterator, Mapping

import attrs
import numpy as np

from seqfuzz.fuzz.findings.audits import Audits
from seqfuzz.fuzz.findings.hits import Match
from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.findings.known import KnownBugs
from seqfuzz.fuzz.findings.probe import Probe
from seqfuzz.fuzz.store.signature import Signature
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.stages.route import COSTLY_SLOWNESS
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent, Weights
from seqfuzz.strategies.data.case import Case, Model
from seqfuzz.strategies.data.script import (
    Infer,
    Mistake,
    Misuse,
    Query,
    Reset,
    ResetAll,
    Set,
    Step,
    Trim,
)
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.features import MISTAKES, F, ordered

DRAWN = 150
# How many of those a route gets at most, by how slow it says that it is.
_CASES = {1: 40, 2: 3, 3: 2, 4: 6}


@attrs.frozen(eq=False)
class Checked:
    case: Case
    outcome: Outcome
    known: str = ""  # The id of the bug that explains a failure.

    @property
    def is_unexplained(self) -> bool:
        return self.outcome.verdict.is_failure and not self.known


@attrs.frozen
class Suite:
    runner: Runner
    target: Target
    known: Mapping[str, Signature]
    audits: Audits = attrs.field(
        factory=lambda: Audits(duration=0)
    )  # A few seconds for each route.

    @property
    def investigator(self) -> Investigator:
        return Investigator(
            self.runner, self.target, None, [], self.known, lambda: False, audits=self.audits
        )

    def check(self, case: Case) -> Checked:
        outcome = self.runner.check(case, self.target)
        if not outcome.verdict.is_failure:
            return Checked(case, outcome)
        found = self.investigator.attribute(Probe(self.runner, self.target).latest(case, outcome))
        if KnownBugs.on(self.target, self.known).may_corrupt(case):
            self.runner.restart(self.target)
        if isinstance(found, Match):
            return Checked(case, outcome, found.id)
        return Checked(found.case, found.outcome)

    def drawn(self) -> Iterator[Checked]:
        """Few cases, which between them have as many of the route's features as they can."""
        left = {case: features_of(case) for case in self._candidates()}
        for _ in range(_CASES.get(self.target.route.slowness, 1)):
            if not any(left.values()):
                return
            covered = left.pop(best := max(left, key=lambda case: len(left[case])))
            before = set(self.known)
            yield (checked := self.check(best))
            # Only agreeing covers a feature. A failure could hide another, so its bug is avoided.
            met = [
                bug.trigger
                for i, bug in self.known.items()
                if i == checked.known or i not in before
            ]
            agrees = checked.outcome.verdict is Verdict.AGREE
            left = {
                case: features - covered if agrees else features
                for case, features in left.items()
                if not any(trigger <= features_of(case) for trigger in met)
            }

    def scripted(self) -> Checked | None:
        """An LSTM with every kind of step and mistake, or a decoder if the route needs one.

        A known bug is taken out of the case, so that all the rest still has to agree.
        """
        case = self._every_step()
        # Meeting a bug that an unrolled loop avoids would cost minutes, where it is a hang.
        triggered = KnownBugs.on(self.target, self.known).triggered_by(case) if case else {}
        if case and any(F.UNROLL in bug.spared_by for bug in triggered.values()):
            case = edits.with_options(case, case.options | {F.UNROLL})
        while case and (checked := self.check(case)).known:
            signature, features = self.known[checked.known], features_of(case)
            needed = signature.trigger & features
            removable = [f for f in (*MISTAKES, F.STATEFUL, F.BIDIRECTIONAL) if f in needed]
            removable += [] if signature.via else features & {F.MISUSE}
            if removable:
                case = switch_off(case, removable[0])
            elif F.UNROLL in self.target.route.switches - case.options:
                case = edits.with_options(case, {F.UNROLL})
            else:
                break
        return checked if case else None

    def _candidates(self) -> list[Case]:
        route = self.target.route
        scope = route.scope(self.target.device, frozenset(), frozenset({F.LONG, F.WIDE}))
        cases = filter(None, map(CaseSource(scope).draw, map(str, range(DRAWN))))
        # On a slow route, telling that a failure is a known bug's takes more conversions.
        own = [s for s in self.known.values() if s.stage in route.blamable and not s.via]
        avoided = own if route.slowness > 1 else []
        return [case for case in cases if not any(s.trigger <= features_of(case) for s in avoided)]

    def _every_step(self) -> Case | None:
        random, route = np.random.default_rng(0), self.target.route

        def values(*shape: int) -> Array:
            return DType.FLOAT32.round(random.uniform(-1, 1, shape))

        def lstm(width: int) -> Recurrent:
            forward, backward = (
                Weights(values(4, 3, width), values(4, 3, 3), values(2, 4, 3)) for _ in range(2)
            )
            return Recurrent(Cell.LSTM, forward, backward)

        changes: list[Step] = [Set("c0", values(2, 2, 3)), Reset("h0"), ResetAll()]
        changes += map(Misuse, Mistake)
        script = [step for change in changes for step in (Infer(values(2, 2, 5)), change, Query())]
        # A conversion takes seconds for each direction, and drawn cases have stacks too.
        widths = (5,) if route.slowness >= COSTLY_SLOWNESS else (5, 6)
        model = Model((2, 2, 5), tuple(map(lstm, widths)))
        options = frozenset({F.STATEFUL} | route.needs & {F.DYNAMIC_INT8})
        case: Case | None = Case(model, (*script, Infer(values(2, 2, 5))), options)
        if F.ATTENTION in route.needs:
            tokens = [Infer(random.integers(5, size=(2, 1, 1)).astype(float)) for _ in range(4)]
            queries, keys, held = (values(2, 8, 3) for _ in range(3))
            blocks = Embedding(values(5, 3)), Attention(queries, keys, held)
            script = [tokens[0], tokens[1], Trim(1), tokens[2], ResetAll(), tokens[3]]
            case = Case(Model((2, 1, 1), blocks), tuple(script), options)
        for limit in route.limits(self.target.device):
            if case and limit.features <= features_of(case):
                case = switch_off(case, ordered(limit.features)[-1]) if limit.features else None
        return case
