"""Hands out a campaign's jobs, and knows which of them are not done yet."""

import collections
from collections.abc import Iterable, Mapping, Sequence

import attrs

from seqfuzz.fuzz.campaign.job import Job
from seqfuzz.fuzz.campaign.journal import Journal
from seqfuzz.fuzz.campaign.plan import Plan
from seqfuzz.fuzz.campaign.scheduling import events
from seqfuzz.fuzz.campaign.scheduling.reuse import Reuse
from seqfuzz.fuzz.campaign.scheduling.schedule import Account, Schedule, Task, split_evenly
from seqfuzz.fuzz.campaign.steering.recipes import SavedSteering, StartingCorpus, Steering
from seqfuzz.fuzz.installation.machine import Machine
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.process.footprint import teams

LARGEST_ORDER = 48


@attrs.frozen(eq=False)
class SavedDispatch:
    quotas: dict[str, int] | None
    accounts: dict[str, Account]
    steering: dict[str, SavedSteering]
    undone: tuple[Job, ...]


class Dispatcher:
    def __init__(self, plan: Plan, starting: StartingCorpus, journal: Journal) -> None:
        request = self._request = plan.request
        self._starting, self._journal = starting, journal
        self._steering: dict[str, Steering] = {}
        self._reuse: dict[str, Reuse] = collections.defaultdict(Reuse)
        self._under_way: set[Job] = set()
        self._owed: dict[str, collections.deque[Job]] = {}  # By route. None is empty.
        self._recorded = request.repeat.by_route if request.repeat else None
        quotas = self._quotas([route.name for route in plan.routes])
        self.schedule = Schedule(quotas, lambda route: ROUTES[route].runtime.stage.name)

    def _quotas(self, routes: list[str]) -> Mapping[str, int] | None:
        request = self._request
        if self._recorded:
            return {route: len(jobs) for route, jobs in self._recorded.items()}
        if request.quotas or request.cases is None:
            return request.quotas or None
        whole = split_evenly(request.cases, routes)
        return {route: request.shard.share(route, cases) for route, cases in whole.items()}

    def admit(self, lane: str, machine: Machine) -> None:
        routes = [route for route in self._request.routes if route.name in machine.gpus]
        self.schedule.admit(lane, ([route.name for route in team] for team in teams(routes)))

    @property
    def routes_with_work(self) -> list[str]:
        schedule = self.schedule
        names = dict.fromkeys([*schedule.accounts, *(schedule.quotas or ())])
        return [name for name in names if name in self._owed or schedule.wants(name)]

    def next(self, lane: str, seconds_left: float, seconds: float) -> events.Fuzz | None:
        """Jobs for about `seconds`. None if there are none, or none until others have ended."""
        if (team := self.schedule.team_for(lane, seconds_left, self._owed)) is None:
            return None
        jobs: list[Job] = []
        while seconds > 0 and len(jobs) < LARGEST_ORDER:
            if route := next(filter(self._owed.__contains__, team), None):
                jobs.append(self._owed[route].popleft())
                seconds -= self.schedule.accounts[route].typical
                if not self._owed[route]:
                    del self._owed[route]
            elif task := self.schedule.next_task(team, self._is_ready):
                jobs.append(self._job_for(task))
                seconds -= task.seconds
            else:
                break
        self._journal.flush()
        self._under_way.update(jobs)
        return events.Fuzz(tuple(jobs), team) if jobs else None

    def finish(self, lane: str, job: Job, trials: Sequence[events.Trial]) -> None:
        """A job that was dropped has no trials."""
        self._under_way.discard(job)
        seconds: dict[str, float] = collections.defaultdict(float)
        for trial in trials:
            seconds[trial.route] += trial.seconds
        own = [trial for trial in trials if trial.route == job.route]
        self.schedule.charge(lane, job.route, seconds, any(trial.is_judged for trial in own))
        self._reuse[job.route].count(own)
        if not self._recorded:
            verdict = trials[0].verdict if trials else None
            judged = trials[0].features if verdict and verdict.is_decided else b""
            position, failed = (
                self._request.shard.position(job.index),
                verdict and verdict.is_failure,
            )
            self._steering_of(job.route).settle(position, job.aim, judged, bool(failed))

    def take_back(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self._under_way.discard(job)
            self._owed.setdefault(job.route, collections.deque()).append(job)

    def retire(self, route: str) -> None:
        self.schedule.retire(route)
        self._under_way.update(self._owed.pop(route, ()))  # For a run that resumes this one.

    def save(self) -> SavedDispatch:
        quotas, owed = self.schedule.quotas, (job for jobs in self._owed.values() for job in jobs)
        return SavedDispatch(
            quotas if quotas is None else dict(quotas),
            dict(self.schedule.accounts),
            {route: steering.save() for route, steering in self._steering.items()},
            tuple(sorted([*self._under_way, *owed], key=lambda job: job.index)),
        )

    def restore(self, saved: SavedDispatch) -> None:
        self.schedule.quotas = saved.quotas
        self.schedule.accounts.update(saved.accounts)
        for route, steering in saved.steering.items():
            self._steering_of(route).restore(steering)
        self.take_back(saved.undone)

    def _steering_of(self, route: str) -> Steering:
        if route not in self._steering:
            scope = self._request.scope(ROUTES[route])
            self._steering[route] = Steering(scope, self._request.steer, self._starting)
        return self._steering[route]

    def _is_ready(self, route: str) -> bool:
        position = self.schedule.accounts[route].drawn
        return bool(self._recorded) or self._steering_of(route).is_ready(position)

    def _job_for(self, task: Task) -> Job:
        if self._recorded:
            return self._recorded[task.route][task.position]
        index = self._request.shard.index(task.route, task.position)
        key = Job(task.route, index).key(self._request.seed)
        recipe = self._steering_of(task.route).recipe(task.position, key)
        # Counts of cases are exact, and the two sides of a comparison run the same ones.
        by_clock = self.schedule.quotas is None and not self._request.baseline
        more = self._reuse[task.route].more_scripts(key) if by_clock else 0
        job = Job(task.route, index, task.also_on, recipe.aim, recipe.avoid, more)
        self._journal.note(job)
        return job
