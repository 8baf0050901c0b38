"""A lane is one core's process. It draws, runs, judges and shrinks, with workers of its own."""

import contextlib
import multiprocessing
import os
import tempfile
import time
import traceback
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path

import attrs

from seqfuzz.fuzz import events
from seqfuzz.fuzz.documents import remove_document, write_document
from seqfuzz.fuzz.investigate import Investigator
from seqfuzz.fuzz.known import Failure
from seqfuzz.fuzz.plan import Plan
from seqfuzz.fuzz.schedule import Task
from seqfuzz.fuzz.signature import Signature
from seqfuzz.fuzz.steering import Recipe
from seqfuzz.oracles.contrast import ContrastRunner
from seqfuzz.oracles.differential import Runner, Target
from seqfuzz.oracles.verdict import HarnessFault
from seqfuzz.oracles.worker import die_with_parent
from seqfuzz.oracles.zygote import OutOfTime
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.cases import CaseSource
from seqfuzz.strategies.features import F
from seqfuzz.strategies.traits import features_of

# Seconds past the deadline. A failure in hand gets a little longer, so that it is not lost.
STOP_SHRINKING = 4.0
STOP_EVERYTHING = 6.5


class Deadline:
    """When drawing stops. It is shared between processes, so that Ctrl-C can move it."""

    def __init__(self, seconds: float | None) -> None:
        at = float("inf") if seconds is None else time.monotonic() + seconds
        self._at = multiprocessing.get_context("fork").RawValue("d", at)

    def passed(self, by: float = 0.0) -> bool:
        return bool(time.monotonic() >= self._at.value + by)

    @property
    def seconds_left(self) -> float:
        return float(self._at.value - time.monotonic())

    def bring_forward(self, overdue: float = 0.0) -> None:
        self._at.value = min(self._at.value, time.monotonic() - overdue)


def run_lane(
    plan: Plan,
    parents: Mapping[str, Case],
    deadline: Deadline,
    pipe: Connection,
    coordinator: int,
    scratch: str,
) -> None:
    tempfile.tempdir = scratch
    os.setsid()  # Ctrl-C is for the coordinator alone.
    die_with_parent(coordinator)
    lane = _Lane(plan, parents, deadline, pipe)
    with lane.runner, contextlib.suppress(EOFError, ConnectionError):
        while (message := pipe.recv()) is not None:
            task, recipe, learned = message
            lane.known.update(learned)
            lane.work(task, recipe)


class _Lane:
    def __init__(
        self, plan: Plan, parents: Mapping[str, Case], deadline: Deadline, pipe: Connection
    ) -> None:
        self._parents = parents
        self._plan, self._request = plan, plan.request
        self._deadline, self._pipe = deadline, pipe
        self._grace = 0.0
        self._routes = {route.name: route for route in plan.routes}
        self._sources = {n: CaseSource(plan.request.scope(r)) for n, r in self._routes.items()}
        self.known: dict[str, Signature] = {}
        self._team: list[Target] = []
        settings = plan.request.settings
        if F.TIMELINE in plan.request.required:
            settings = attrs.evolve(
                settings, folder=self._request.out.resolve() / f"lane-{os.getpid()}"
            )
        self._doubted: set[tuple[str, str]] = set()
        if baseline := plan.request.baseline:
            self.runner: Runner = ContrastRunner(settings, baseline, self._out_of_time)
        else:
            self.runner = Runner(settings, self._out_of_time)

    def _out_of_time(self) -> bool:
        return self._deadline.passed(self._grace)

    def work(self, task: Task, recipe: Recipe) -> None:
        seconds: dict[str, float] = {}
        case = None
        self._team = [Target(self._routes[name], self._request.device) for name in task.team]
        self.runner.keep_only(self._team)  # Those of the last team, and witnesses, go.
        # Which cases a route gets as a guest depends on the clock, and both sides need the same.
        for name in (task.route, *(() if self._request.baseline else task.guests)):
            if self._deadline.passed():
                break
            target = Target(self._routes[name], self._request.device)
            label = f"{task.route}-{task.index}-on-{name}".replace("/", "_")
            path = self._request.out / "failures" / f"{label}.json"
            started = time.monotonic()
            try:
                case = case or self._draw(task, recipe)
                if not target.route.refusal(features_of(case), target.device):
                    started += self._import(target)
                started += self._examine(case, target, path, own=name == task.route)
            except OutOfTime:
                if path.exists():
                    self._pipe.send(events.Unconfirmed(path))
            except Exception as error:
                self._report_fault(error, name, case, path)
            finally:
                self._grace = 0.0
            seconds[name] = time.monotonic() - started
        self._pipe.send(events.Finished(seconds))

    def _draw(self, task: Task, recipe: Recipe) -> Case:
        case = recipe.draw(self._sources[task.route], task.key(self._request.seed), self._parents)
        if case is None:
            raise HarnessFault("cases that pass --with and --without are too rare to draw")
        return case

    def _import(self, target: Target) -> float:
        """Return the seconds that it took, which are not the route's to pay."""
        started = time.monotonic()
        self.runner.worker(target).versions()
        return time.monotonic() - started

    def _examine(self, case: Case, target: Target, path: Path, own: bool) -> float:
        """Judge the case and follow up a failure. Return the seconds spent on a new one."""
        outcome = self.runner.check(case, target)
        self._pipe.send(events.Judged(target.route.name, outcome.verdict, own, features_of(case)))
        if not outcome.verdict.is_failure:
            return 0.0
        where = {"route": target.route.name, "device": target.device}
        write_document(path, {**where, "failure": outcome, "case": case})
        self._grace = STOP_EVERYTHING
        investigator = Investigator(
            self.runner,
            target,
            self._plan.routes[target.route],
            [teammate.route for teammate in self._team],
            self.known,
            must_hurry=lambda: self._deadline.passed(STOP_SHRINKING),
            witnesses=self._plan.witnesses,
            doubted=self._doubted,
        )
        explained = investigator.attribute(Failure(case, outcome, self.runner.history(target)))
        if isinstance(explained, str):
            versions = self.runner.worker(target).versions()
            self._pipe.send(events.Hit(explained, target.route.name, outcome.verdict, versions))
            remove_document(path)
            return 0.0
        started = time.monotonic()
        self._pipe.send(events.Shrinking(target.route.name))
        if confirmed := investigator.confirm(explained):
            self._pipe.send(events.Found(investigator.write_up(confirmed)))
        else:
            self._pipe.send(events.Unconfirmed(path))
        return time.monotonic() - started

    def _report_fault(self, error: Exception, route: str, case: Case | None, path: Path) -> None:
        message = str(error) if isinstance(error, HarnessFault) else repr(error)
        with contextlib.suppress(OSError):
            details = {"route": route, "fault": traceback.format_exc().splitlines(), "case": case}
            write_document(path.parent.with_name("faults") / path.name, details)
        self._pipe.send(events.Fault(route, message))
