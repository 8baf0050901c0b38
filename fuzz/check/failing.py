"""A supplied model's failure, and the ways in which an investigation runs one again."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

import attrs
import numpy as np

from seqfuzz.fuzz.findings.confirm import FRESH_TRIES
from seqfuzz.fuzz.signature import Symptom
from seqfuzz.oracles.budget import Effort
from seqfuzz.oracles.supplied.comparison import worst_excess
from seqfuzz.oracles.supplied.hosts import Host
from seqfuzz.oracles.supplied.judge import Judge, Judgement
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.arrays import MAX_RANK, Array
from seqfuzz.strategies.supplied.case import Call, SuppliedCase
from seqfuzz.strategies.supplied.interface import Interface, Port, Role, Source
from seqfuzz.strategies.supplied.simpler import shrink

# In budgets. A smaller case has to stay this far out, or shrinking would end at a hair's breadth.
CONVINCING = 100


@attrs.frozen(eq=False)
class Failing:
    case: SuppliedCase
    outcome: Outcome

    @property
    def symptom(self) -> Symptom:
        return Symptom.of(self.outcome)


@attrs.frozen
class Trial:
    """One route against the home route, or the home route against itself."""

    judge: Judge
    subject: Host
    must_hurry: Callable[[], bool] = lambda: False

    @property
    def versions(self) -> dict[str, str]:
        return self.judge.home.worker.versions() | self.subject.worker.versions()

    def judgement(self, case: SuppliedCase, most: Effort = Effort.CONFIRM) -> Judgement:
        # The others can show that a relation holds for the model, and the home route misses it.
        alone = self.subject is self.judge.home
        return self.judge.judge(
            case, None if alone and case.relation else [self.subject][alone:], most
        )

    def outcome(self, case: SuppliedCase, most: Effort = Effort.CONFIRM) -> Outcome:
        return self.judgement(case, most).outcomes[self.subject]

    def fresh(self, case: SuppliedCase) -> Outcome:
        self.subject.close()
        self.judge.home.close()
        return self.outcome(case)

    def confirmed(self, failing: Failing) -> Failing | None:
        for _ in range(1 if failing.outcome.verdict is Verdict.TIMEOUT else FRESH_TRIES):
            again = Failing(failing.case, self.fresh(failing.case))
            if again.symptom == failing.symptom:
                return again
        return None

    def shrunk(self, failing: Failing) -> Failing:
        far = min(CONVINCING, worst_excess(failing.outcome) / 2)

        def still_fails(case: SuppliedCase) -> bool:
            outcome = self.outcome(case, Effort.QUICK)
            return Symptom.of(outcome) == failing.symptom and worst_excess(outcome) >= far

        case = failing.case
        if case.relation and still_fails(plain := attrs.evolve(case, relation=None)):
            case = plain
        smallest = shrink(case, still_fails, self.must_hurry)
        return self.confirmed(attrs.evolve(failing, case=smallest)) or failing

    @contextlib.contextmanager
    def on(self, case: SuppliedCase) -> Iterator["Trial"]:
        """The same routes, on the case's own model."""
        hosts, home = self.judge.hosts, self.judge.home
        loading = attrs.evolve(home.loading, source=case.source, interface=case.interface)
        started = [
            hosts.start(h.route, loading, h.target) for h in dict.fromkeys([home, self.subject])
        ]
        with Judge(hosts, started[0], started[1:], self.judge.workers) as judge:
            judge.demanded = self.judge.demanded
            yield Trial(judge, started[-1], self.must_hurry)


def single_call(
    source: Source, like: Interface, feeds: Mapping[str, Array], outputs: Sequence[str]
) -> SuppliedCase:
    """One call with exactly these inputs, on a model that is made from the one of `like`."""
    tokens = {port.name: port for port in like.having(Role.TOKENS)}
    ports, inputs = [], {}
    for name, values in feeds.items():
        port, wide = (
            Port(name, values.dtype.name, values.shape),
            np.atleast_1d(values).astype(float),
        )
        if name in tokens:
            port, inputs[name] = attrs.evolve(tokens[name], shape=values.shape), wide
        elif port.is_float and values.size and np.isfinite(wide).all():
            port = attrs.evolve(
                port, low=min(-1, wide.min().item()), high=max(1, wide.max().item())
            )
            inputs[name] = wide
        else:  # Sizes and indices would not stay valid if they were shrunk.
            port = attrs.evolve(
                port, role=Role.CONSTANT, constant=wide.ravel().clip(-(2**62), 2**62)
            )
        ports.append(port)
    results = tuple(Port(name, "", ()) for name in outputs)
    interface = Interface(tuple(ports), results, {}, rounding=like.rounding)
    return SuppliedCase(source, interface, (Call({}, inputs),))


def storable(outcome: Outcome) -> Outcome:
    """A stored array has at most five axes, and holds float64."""
    tensors = {name: getattr(outcome, name) for name in ("expected", "actual", "budget")}
    kept = {
        name: values.reshape(-1, *values.shape[1 - MAX_RANK :])
        if values.ndim > MAX_RANK
        else values
        for name, values in tensors.items()
        if values is not None
    }
    return attrs.evolve(outcome, **{name: v.astype(np.float64) for name, v in kept.items()})
