"""`seqfuzz routes --verify`: the conformance suite, for the author of a route."""

import collections
import time
from collections.abc import Callable
from typing import Any

import attrs

from seqfuzz.fuzz.conformance.suite import Checked, Suite
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.findings.study import Study
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.signature import Signature
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.text import clipped, counted, one_line

SHRINK_SECONDS = 20


@attrs.define
class Verification:
    route: str
    verdicts: collections.Counter[Verdict] = attrs.field(factory=collections.Counter)
    known: collections.Counter[str] = attrs.field(factory=collections.Counter)
    failures: list[dict[str, Any]] = attrs.field(factory=list)

    @property
    def exit_code(self) -> ExitCode:
        if self.failures:
            return ExitCode.FOUND
        return ExitCode.NOTHING_NEW if self.verdicts[Verdict.AGREE] else ExitCode.HARNESS_FAULT

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{self.verdicts[v]} {v}" for v in Verdict if self.verdicts[v])
        lines = [f"{counted(self.verdicts.total(), 'case')} on {self.route}: {counts or 'none'}"]
        lines += [f"Known bugs: {', '.join(self.known)}"] if self.known else []
        if self.failures:
            lines.append(
                f"{counted(len(self.failures), 'kind')} of failure that the corpus does not know. "
                "Mend the adapter, or declare a documented limit. "
                "If the runtime is wrong, `seqfuzz run` stores the bug."
            )
        elif self.exit_code is ExitCode.NOTHING_NEW:
            lines.append("It conforms.")
        else:
            lines.append("No case agreed, so nothing was verified.")
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        verdicts = {verdict.value: self.verdicts[verdict] for verdict in Verdict}
        return {**attrs.asdict(self), "verdicts": verdicts}


def verify(suite: Suite, say: Callable[[str], None]) -> Verification:
    """Each failure is shrunk, so that it can be named by the features that it needs."""
    result, seen = Verification(suite.target.route.name), dict[str, Signature]()
    # The suite reads this as it grows, and so tells a failure that was already named.
    suite = attrs.evolve(suite, known=collections.ChainMap(seen, dict(suite.known)))

    def take(checked: Checked) -> None:
        result.verdicts[checked.outcome.verdict] += 1
        if checked.known and checked.known not in seen:
            result.known[checked.known] += 1
        if checked.is_unexplained:
            signature, failure = _named(suite, checked)
            seen[signature.id] = signature
            message = clipped(one_line(failure.outcome.message), 300)
            features = list(signature.named_features)
            result.failures.append(
                {"verdict": failure.outcome.verdict.value, "features": features, "message": message}
            )
            say(f"FAILED with {' + '.join(features) or 'any model'}: {message}")

    for checked in filter(None, [suite.scripted()]):
        take(checked)
    for checked in suite.drawn():
        take(checked)
    return result


def _named(suite: Suite, checked: Checked) -> tuple[Signature, Failure]:
    give_up = time.monotonic() + SHRINK_SECONDS
    investigator = attrs.evolve(suite.investigator, must_hurry=lambda: time.monotonic() > give_up)
    study = Study(investigator.shrinker, Failure(checked.case, checked.outcome))
    study.carry_out()
    return study.signature(suite.target.route.runtime.stage.name), study.failure
