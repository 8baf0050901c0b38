"""Which route draws the next case, and which other routes run that case too."""

from collections.abc import Iterable

import attrs

# Cases drawn for other routes lack a route's own options, so they get only part of its time.
GUEST_SHARE = 0.25


@attrs.frozen
class Task:
    route: str
    index: int
    guests: tuple[str, ...]


@attrs.define
class _Account:
    drawn: int = 0
    finished: int = 0
    own_seconds: float = 0.0
    guest_seconds: float = 0.0

    @property
    def committed(self) -> float:
        """Seconds spent, plus a guess for the tasks under way."""
        typical = self.own_seconds / self.finished if self.finished else 1.0
        return self.own_seconds + self.guest_seconds + typical * (self.drawn - self.finished)


class Schedule:
    """Shares time equally between routes, whose costs per case differ a hundredfold.

    With a number of cases it takes turns and runs each case everywhere, so that the work does not
    depend on any clock.
    """

    def __init__(self, routes: Iterable[str], cases: int | None) -> None:
        self._accounts = {route: _Account() for route in routes}
        self._cases_left = cases

    def next_task(self) -> Task | None:
        if self._cases_left == 0 or not self._accounts:
            return None
        accounts = self._accounts
        if self._cases_left is None:
            route = min(accounts, key=lambda name: accounts[name].committed)
            guests = [
                n for n, a in accounts.items() if a.guest_seconds < GUEST_SHARE * a.own_seconds
            ]
        else:
            self._cases_left -= 1
            route, guests = min(accounts, key=lambda name: accounts[name].drawn), list(accounts)
        accounts[route].drawn += 1
        return Task(route, accounts[route].drawn - 1, tuple(g for g in guests if g != route))

    def charge(self, task: Task, seconds: dict[str, float]) -> None:
        for route, account in self._accounts.items():
            if route == task.route:
                account.finished += 1
                account.own_seconds += seconds.get(route, 0)
            else:
                account.guest_seconds += seconds.get(route, 0)

    def retire(self, route: str) -> None:
        self._accounts.pop(route, None)
