"""Judge a user's model's routes against its primary route, and each against itself.

The primary route is no reference. It says which inputs the model takes, and is one side of each
comparison. Which side is wrong is a separate question, unless it runs the model's source.
"""

import concurrent.futures
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import attrs

from seqfuzz.oracles.process.pool import Execution
from seqfuzz.oracles.reference.budget import Effort
from seqfuzz.oracles.user_model.comparison import Comparison, ending_of
from seqfuzz.oracles.user_model.hosts import OPENING, CannotLoad, Host, Hosts
from seqfuzz.oracles.user_model.levels import Loss
from seqfuzz.oracles.user_model.lossy import LossyComparison
from seqfuzz.oracles.user_model.noisy_models import Results, Twins
from seqfuzz.oracles.user_model.program import Code
from seqfuzz.oracles.user_model.sensitivity import Sensitivity
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.user_model.case import UserCase

# Of the budget. A relation that a route misses by more does not clearly hold on it.
CLEARLY = 0.25


@attrs.frozen(eq=False)
class Judgement:
    outcomes: dict[Host, Outcome]  # The primary's comes first.
    results: Mapping[Host, Results]  # Of the first pass.
    missed: str = ""  # How, if the case's relation does not hold for the model at all.
    nearest: float = 0.0  # The largest share of its budget that an agreeing element used.
    judged: Mapping[Host, set[str]] = attrs.field(factory=dict)  # The outputs, for each route.


class Judge:
    def __init__(
        self, hosts: Hosts, primary: Host, others: Sequence[Host], workers: int = 1
    ) -> None:
        self.hosts, self.primary, self.others = hosts, primary, list(others)
        self.twins = Twins(hosts, primary.loading, primary)
        self.demanded: frozenset[Feature] = frozenset()  # Relations that the model has to satisfy.
        self.workers = workers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for host in (self.primary, *self.others):
            host.close()
        self.twins.close()

    def run_all(
        self, work: Callable[[Host], Execution], hosts: Sequence[Host]
    ) -> dict[Host, Execution]:
        """Hosts that share a zygote take turns. A failure to load has no results."""
        teams: dict[object, list[Host]] = {}
        for host in hosts:
            teams.setdefault(host.worker.zygote, []).append(host)
        with concurrent.futures.ThreadPoolExecutor(self.workers) as threads:
            done = threads.map(lambda team: [(h, _run(h, work)) for h in team], teams.values())
            executions = dict(pair for team in done for pair in team)
        return {host: executions[host] for host in hosts}

    def run_code(self, script: Code, host: Host) -> Execution:
        return _run(host, lambda _: host.run(script))

    def run_case(self, case: UserCase, hosts: Sequence[Host]) -> dict[Host, Execution]:
        for host in hosts if case.history else ():
            host.close()
        for earlier in case.history:
            for _ in range(earlier.times):
                self.run_case(case.as_case(earlier), hosts)
        runs = self.run_all(lambda host: host.play(case), hosts)
        for host in hosts:
            host.history.add(case)
        return runs

    def refusals(self, hosts: Sequence[Host]) -> dict[Host, str]:
        """Load the model, and say why on those that refuse it. A crash or a hang is no refusal."""
        runs, refused = (
            self.run_all(lambda host: host.run(OPENING), hosts),
            ("error", "unsupported", "harness"),
        )
        return {host: run.message for host, run in runs.items() if run.failed in refused}

    def judge(
        self,
        case: UserCase,
        others: Sequence[Host] | None = None,
        most: Effort = Effort.CONFIRM,
    ) -> Judgement:
        others, steps = self.others if others is None else others, len(case.script)
        runs = self.run_case(case, [self.primary, *others])
        results = {host: run.results[:steps] for host, run in runs.items()}
        primary = runs[self.primary]
        if len(primary.results) < steps:
            refusal = Outcome(
                Verdict.UNSUPPORTED, step=len(primary.results), message=primary.message
            )
            refused = case.against or primary.failed in ("error", "harness")
            ending = refusal if refused else ending_of(primary, steps)
            return Judgement({**dict.fromkeys(runs, refusal), self.primary: ending}, results)
        exact = results[self.primary]
        lossy = LossyComparison(self.twins, case, exact)
        comparison = Comparison(case, Sensitivity(self.twins, case, exact), most, lossy)
        judged: dict[Host, set[str]] = {host: set() for host in runs}
        own = {}
        for host, run in runs.items():
            loss = None if host is self.primary else Loss.of(case, host.in_effect, own_weights=True)
            # Beside the primary route, agreeing with itself does not make an output tested.
            own[host] = comparison.of_passes(run, set() if others else judged[host], loss)
        holds = case.relation in self.demanded or self._holds(case, own)
        outcomes = {}
        for host, run in runs.items():
            found = [own[host][0]] if holds and case.relation and not host.loading.is_source else []
            if host is not self.primary:
                rerun = functools.partial(self._results, host)
                loss = Loss.of(case, host.in_effect, own_weights=False)
                found.insert(0, comparison.of_routes(exact, run, rerun, judged[host], loss))
            outcomes[host] = _worst(found)
        if outcomes[self.primary].verdict is Verdict.UNSUPPORTED:  # It was only the other side.
            decided = any(outcomes[host].verdict.is_decided for host in others)
            outcomes[self.primary] = Outcome(Verdict.AGREE if decided else Verdict.INCONCLUSIVE)
        missed = "" if holds else _worst([outcome for outcome, _ in own.values()]).message
        return Judgement(outcomes, results, missed, comparison.nearest, judged)

    def _results(self, host: Host, case: UserCase) -> list[Results]:
        return [run.results for run in self.run_case(case, [self.primary, host]).values()]

    def _holds(self, case: UserCase, own: dict[Host, tuple[Outcome, float]]) -> bool:
        """What no route keeps with room to spare is the model's own way."""
        if case.relation in (F.INPUTS_KEPT, F.RESULTS_KEPT) and case.source.format.works_in_place:
            return not own[self.primary][0].verdict.is_failure
        missed = any(outcome.verdict.is_failure for outcome, _ in own.values())
        # A route that rounds more keeps many a promise only by its wider budget.
        exact = (own[h] for h in own if h is self.primary or not Loss.of(case, h.in_effect, True))
        kept = any(outcome.verdict is Verdict.AGREE and used < CLEARLY for outcome, used in exact)
        return not case.relation_may_not_hold or kept or not missed


def _run(host: Host, work: Callable[[Host], Execution]) -> Execution:
    try:
        return work(host)
    except CannotLoad as error:
        return attrs.evolve(error.execution, in_loading=True)


def _worst(outcomes: list[Outcome]) -> Outcome:
    def rank(outcome: Outcome) -> tuple[bool, bool, bool]:
        verdict = outcome.verdict
        return (
            not verdict.is_failure,
            verdict is Verdict.AGREE,
            outcome.wrong is not Wrong.INCONSISTENT,
        )

    return min(outcomes, key=rank, default=Outcome(Verdict.UNSUPPORTED))
