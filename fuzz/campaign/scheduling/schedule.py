"""Which route draws the next case, and which other routes run that case too."""

import collections
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import attrs

# Cases drawn for other routes lack a route's own options, so they get only part of its time.
GUEST_SHARE = 0.25
# Seconds for each route of a team, before its lane moves on. Moving costs seconds of importing.
SHORTEST_TURN, LONGEST_TURN = 5.0, 45.0

Team = tuple[str, ...]  # Routes that fit in a lane's memory together.


@attrs.frozen
class Task:
    route: str
    position: int  # Among the route's cases.
    also_on: tuple[str, ...]
    seconds: float  # A guess.


@attrs.define
class Account:
    drawn: int = 0
    finished: int = 0
    own_seconds: float = 0.0
    guest_seconds: float = 0.0

    @property
    def typical(self) -> float:
        return self.own_seconds / self.finished if self.finished else 1.0

    @property
    def committed(self) -> float:
        """Seconds spent, plus a guess for the tasks under way."""
        return self.own_seconds + self.guest_seconds + self.typical * (self.drawn - self.finished)


@attrs.define
class _Turn:
    team: Team
    seconds_left: float


def split_evenly(cases: int, routes: Sequence[str]) -> dict[str, int]:
    each, more = divmod(cases, len(routes))
    return {route: each + (position < more) for position, route in enumerate(routes)}


class Schedule:
    """Shares time equally between routes, whose costs per case differ a thousandfold.

    A lane stays with one team for a turn, and then takes the team that has had least. With quotas
    of cases, a route's whole team runs them, so that the work does not depend on any clock.
    """

    def __init__(self, quotas: Mapping[str, int] | None) -> None:
        self.quotas = quotas
        self.accounts: dict[str, Account] = collections.defaultdict(Account)
        self._retired: set[str] = set()
        self._teams: dict[str, list[Team]] = {}  # Machines differ, so each lane has its own.
        self._turns: dict[str, _Turn] = {}

    def admit(self, lane: str, teams: Iterable[Sequence[str]]) -> None:
        self._teams[lane] = [tuple(team) for team in teams]
        for route in (route for team in self._teams[lane] for route in team):
            self.accounts.setdefault(route, Account())

    def dismiss(self, lane: str) -> None:
        del self._teams[lane]
        self._turns.pop(lane, None)

    def retire(self, route: str) -> None:
        self._retired.add(route)

    def wants(self, route: str) -> bool:
        within = self.quotas is None or self.accounts[route].drawn < self.quotas.get(route, 0)
        return within and route not in self._retired

    def team_with(self, lane: str, route: str) -> Team:
        return next(team for team in self._teams[lane] if route in team)

    def team_for(self, lane: str, seconds_left: float, owed: Collection[str] = ()) -> Team | None:
        """`owed` are the routes of tasks that came back undone."""
        teams = [t for t in self._teams[lane] if any(r in owed or self.wants(r) for r in t)]
        if not teams or self.quotas is not None:
            return teams[0] if teams else None
        turn = self._turns.pop(lane, None)
        if turn is None or turn.seconds_left <= 0 or turn.team not in teams:
            team = min(teams, key=self._served)
            # Turns start short, so that every route is reached early. They shorten again towards
            # the end, so that the shares come out even.
            share = seconds_left * len(self._teams) / len(self.accounts) / 2
            seconds = min(3 * self._served(team), share, LONGEST_TURN)
            turn = _Turn(team, len(team) * max(seconds, SHORTEST_TURN))
        self._turns[lane] = turn
        return turn.team

    def next_task(self, team: Team, is_ready: Callable[[str], bool]) -> Task | None:
        members = {route: self.accounts[route] for route in team if route not in self._retired}
        if not (ready := [route for route in members if self.wants(route) and is_ready(route)]):
            return None
        if self.quotas is None:
            route = min(ready, key=lambda name: members[name].committed)
            also_on = [
                n for n, a in members.items() if a.guest_seconds < GUEST_SHARE * a.own_seconds
            ]
        else:
            route, also_on = min(ready, key=lambda name: members[name].drawn), list(members)
        members[route].drawn += 1
        others = tuple(name for name in also_on if name != route)
        seconds = sum(members[name].typical for name in (route, *others))
        return Task(route, members[route].drawn - 1, others, seconds)

    def charge(self, lane: str, route: str, seconds: Mapping[str, float]) -> None:
        """A task of the route has ended, and took so long on each route that ran it."""
        if lane in self._turns:
            self._turns[lane].seconds_left -= sum(seconds.values())
        self.accounts[route].finished += 1
        for name, spent in seconds.items():
            if name == route:
                self.accounts[name].own_seconds += spent
            else:
                self.accounts[name].guest_seconds += spent

    def _served(self, team: Team) -> float:
        """Seconds for each of its routes, with what is left of other lanes' turns."""
        spent = [self.accounts[route].committed for route in team if route not in self._retired]
        promised = sum(max(0, t.seconds_left) for t in self._turns.values() if t.team == team)
        return (sum(spent) + promised) / max(1, len(spent))
