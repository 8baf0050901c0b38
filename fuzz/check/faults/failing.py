"""A user's model's failure, and the ways in which an investigation runs one again."""

import bisect
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

import attrs
import numpy as np

from seqfuzz.fuzz.findings.confirm import CLEAR_EXCESS, confirm
from seqfuzz.fuzz.store.signature import Symptom
from seqfuzz.oracles.reference.budget import Effort
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.user_model.comparison import GROSS, worst_excess
from seqfuzz.oracles.user_model.graphs import editing
from seqfuzz.oracles.user_model.hosts import Host
from seqfuzz.oracles.user_model.judge import Judge, Judgement
from seqfuzz.oracles.user_model.levels import BY_ROW
from seqfuzz.oracles.user_model.passes import calls_in, write_states
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.arrays import MAX_RANK, Array
from seqfuzz.strategies.features import F
from seqfuzz.strategies.user_model.case import (
    MOST_EARLIER,
    Call,
    Earlier,
    UserCase,
    relations_of,
    resized,
)
from seqfuzz.strategies.user_model.conditions import conditions_of
from seqfuzz.strategies.user_model.feeds import all_feeds
from seqfuzz.strategies.user_model.interface import Format, Interface, Port, Role, Source
from seqfuzz.strategies.user_model.simpler import FEW_CALLS, in_chunks, is_valid, shrink


@attrs.frozen(eq=False)
class Failing:
    case: UserCase
    outcome: Outcome

    @property
    def symptom(self) -> Symptom:
        return Symptom.of(self.outcome)

    @property
    def history(self) -> tuple[Earlier, ...]:
        return self.case.history

    def after(self, history: Sequence[Earlier]) -> Self:
        return attrs.evolve(self, case=attrs.evolve(self.case, history=tuple(history)))

    @property
    def can_be_located(self) -> bool:
        alone = not self.case.relation and not self.history
        in_time = self.outcome.verdict is not Verdict.TIMEOUT
        # Bisecting needs one graph on both sides, and no loss that grows with each node.
        one_graph = not self.case.against and BY_ROW not in self.outcome.details
        return self.case.source.format is Format.ONNX and alone and in_time and one_graph


@attrs.frozen(eq=False)
class Trial:
    """One route against the primary route, or the primary route against itself."""

    judge: Judge
    subject: Host
    must_hurry: Callable[[], bool] = lambda: False

    @property
    def versions(self) -> dict[str, str]:
        return self.judge.primary.worker.versions() | self.subject.worker.versions()

    def judgement(self, case: UserCase, most: Effort = Effort.CONFIRM) -> Judgement:
        # The others can show that a relation holds for the model, and the primary route misses it.
        alone = self.subject is self.judge.primary
        return self.judge.judge(
            case, None if alone and case.relation else [self.subject][alone:], most
        )

    def outcome(self, case: UserCase, most: Effort = Effort.CONFIRM) -> Outcome:
        return self.judgement(case, most).outcomes[self.subject]

    def restart(self) -> None:
        self.subject.close()
        if not self.judge.primary.loading.is_source:  # That one is not under test.
            self.judge.primary.close()

    def again(self, failing: Failing) -> Failing | None:
        """How the case fails in fresh processes, after its history."""
        self.restart()
        outcome = self.outcome(failing.case)
        return Failing(failing.case, outcome) if outcome.verdict.is_failure else None

    def confirmed(self, failing: Failing) -> Failing | None:
        for case in _shorter_streams(failing.after(())):
            shorter = self.again(attrs.evolve(failing.after(()), case=case))
            if shorter and shorter.symptom == failing.symptom:
                return shorter
        found = confirm(failing.after(()), self.again, self.must_hurry)
        if found or not failing.history:
            return found
        return self._by_repeating(failing) or confirm(failing, self.again, self.must_hurry)

    def _by_repeating(self, failing: Failing) -> Failing | None:
        """Often only the number of earlier calls matters, and one call can stand for them all."""
        case, step = failing.case, failing.outcome.step or 0
        script = (attrs.evolve(case.with_calls([step]).script[0], restart=False),)
        alone = attrs.evolve(failing, case=attrs.evolve(case, script=script, relation=None))

        def after(times: int) -> Failing | None:
            found = (
                None
                if self.must_hurry()
                else self.again(alone.after([Earlier(script, None, times)]))
            )
            return found if found and found.outcome.verdict is failing.outcome.verdict else None

        before = sum(calls_in(case.as_case(earlier)) * earlier.times for earlier in case.history)
        # A relation's second pass may have been the one that failed.
        for times in sorted({before + step, before + calls_in(case) - len(case.script) + step}):
            if times <= MOST_EARLIER and (found := after(times)):
                fewest = 1 + bisect.bisect_left(range(1, times), True, key=lambda n: bool(after(n)))
                return after(fewest) or found
        return None

    def narrowed(self, failing: Failing) -> tuple[Failing, frozenset[str]]:
        """Shrink all but the values. Also return the conditions that it cannot fail without."""
        failing = self.shrunk(failing, values=False)
        case = failing.case
        if conditions_of(case) and worst_excess(failing.outcome) < (
            GROSS if case.against else np.inf
        ):
            # What only makes the error larger is no condition.
            case = shrink(case, self._test(failing, 0, Effort.CONFIRM), self.must_hurry, False)
        return failing, conditions_of(case)

    def shrunk(self, failing: Failing, values: bool = True) -> Failing:
        far = min(CLEAR_EXCESS, worst_excess(failing.outcome) / 2)
        # What is that far out needs no noisy runs until it has been shrunk.
        is_gross = (
            failing.case.against
            and not failing.outcome.details
            and worst_excess(failing.outcome) > GROSS
        )
        case = failing.case
        still_fails = self._test(failing, far, Effort.FLOOR if is_gross else Effort.QUICK)
        if failing.outcome.verdict is Verdict.TIMEOUT:  # Each step that helps costs a timeout.
            if values:
                return failing
            if found := self.again(attrs.evolve(failing, case=_smallest(case))):
                return found if found.symptom == failing.symptom else failing
        if (step := failing.outcome.step) is not None and step + 1 < len(case.script):
            case = next(filter(still_fails, [case.with_calls(range(step + 1))]), case)
        plainer = (r for r in (None, F.REPEATED) if r in (None, *relations_of(case.interface)))
        cases = (attrs.evolve(case, relation=r) for r in plainer if case.relation not in (None, r))
        case = shrink(next(filter(still_fails, cases), case), still_fails, self.must_hurry, values)
        if len(case.history) == 1:
            repeated = (Earlier(case.script, None, case.history[0].times),)
            case = next(filter(still_fails, [attrs.evolve(case, history=repeated)]), case)
        if case is failing.case:
            return failing
        smallest = attrs.evolve(failing, case=case)
        found = self.again(smallest) if case.history else self.confirmed(smallest)
        return found if found and found.symptom == failing.symptom else failing

    def _test(self, failing: Failing, far: float, most: Effort) -> Callable[[UserCase], bool]:
        def still_fails(case: UserCase) -> bool:
            found = Failing(case, self.outcome(case, most))
            # Where no node can tell two faults apart, the output has to.
            in_place = found.can_be_located or found.outcome.tensor == failing.outcome.tensor
            clear = worst_excess(found.outcome) >= far
            return found.symptom == failing.symptom and in_place and clear

        return still_fails

    def whole_feeds(self, case: UserCase) -> list[Tensors]:
        """Each call's inputs, with the states that the primary route has by then."""
        states, plain = case.interface.having(Role.STATE), attrs.evolve(case, relation=None)
        if not states:
            return [*all_feeds(plain)]
        held = self.judge.run_code(write_states(plain, before=True), self.judge.primary).results
        return [
            given | {p.name: seen[p.name] if p.shape else seen[p.name].reshape(()) for p in states}
            for given, seen in zip(all_feeds(plain), held, strict=False)
        ]

    def failing_call(self, failing: Failing) -> tuple[editing.Model, Tensors, list[str]]:
        """The ONNX model that fails, the inputs on which it does, and the outputs to compare."""
        case, of_values = failing.case, failing.outcome.verdict is Verdict.MISMATCH
        model = editing.with_types(editing.light_copy(case.source, self.judge.hosts.scratch))
        outputs = [port.name for port in case.interface.outputs if not (port.random and of_values)]
        step = failing.outcome.step or 0
        return model, self.whole_feeds(case.with_calls(range(step + 1)))[step], outputs

    @contextlib.contextmanager
    def on(self, case: UserCase) -> Iterator["Trial"]:
        """The same routes, on the case's own model."""
        hosts, primary = self.judge.hosts, self.judge.primary
        loading = attrs.evolve(primary.loading, source=case.source, interface=case.interface)
        started = [
            hosts.start(h.route, loading, h.target) for h in dict.fromkeys([primary, self.subject])
        ]
        with Judge(hosts, started[0], started[1:], self.judge.workers) as judge:
            judge.demanded = self.judge.demanded
            yield Trial(judge, started[-1], self.must_hurry)


def _shorter_streams(failing: Failing) -> list[UserCase]:
    """To try first, since measuring the noise of a long stream takes minutes."""
    case, step = failing.case, failing.outcome.step
    if failing.outcome.wrong is not Wrong.VALUES or step is None or len(case.script) <= FEW_CALLS:
        return []
    start = case.with_calls(range(step + 1))
    return [*filter(is_valid, in_chunks(start)), start]


def _smallest(case: UserCase) -> UserCase:
    sizes = {name: axis.low for name, axis in case.interface.axes.items()}
    call = resized(case.interface, attrs.evolve(case.script[0], states=None), sizes)
    return attrs.evolve(case, script=(call,), relation=None)


def single_call(
    source: Source, like: Interface, feeds: Mapping[str, Array], outputs: Sequence[str]
) -> UserCase:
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
    return UserCase(source, interface, (Call({}, inputs),))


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
