"""Hands out a campaign's work: which route draws next, and by which recipe."""

from collections.abc import Hashable, Mapping

from seqfuzz.fuzz.journal import Journal, Repetition
from seqfuzz.fuzz.plan import Plan
from seqfuzz.fuzz.schedule import Schedule, Task
from seqfuzz.fuzz.steering import Recipe, Steering
from seqfuzz.oracles.footprint import teams
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.features import Features


class Dispatcher:
    def __init__(self, plan: Plan, parents: Mapping[str, Case], journal: Journal) -> None:
        request = self._request = plan.request
        self._journal = journal
        self._waiting: dict[Hashable, Task] = {}
        self._steering = {
            route.name: Steering(request.scope(route), request.steer, parents)
            for route in plan.routes
        }
        names = [tuple(route.name for route in team) for team in teams(plan.routes)]
        self.schedule: Schedule | Repetition
        if request.repeat:
            self.schedule = Repetition(request.repeat, {n: team for team in names for n in team})
        else:
            self.schedule = Schedule(names, request.quotas or request.cases, request.workers)

    def next(self, lane: Hashable, seconds_left: float) -> tuple[Task, Recipe] | None:
        """None if there is no work, or none until a task that is under way has ended."""
        task = self._waiting.pop(lane, None) or self.schedule.next_task(lane, seconds_left)
        if task is None:
            return None
        recipe: Recipe | None
        if isinstance(self.schedule, Repetition):
            recipe = self.schedule.recipes[task.route, task.index]
        else:
            recipe = self._steering[task.route].recipe(task.index, task.key(self._request.seed))
        if recipe is None:
            self._waiting[lane] = task
            return None
        self._journal.note(task, recipe)
        return task, recipe

    def settle(self, task: Task, recipe: Recipe, judged: Features = frozenset()) -> None:
        """Only the first call for a task counts."""
        self._steering[task.route].settle(task.index, recipe, judged)
