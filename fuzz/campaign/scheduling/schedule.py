"""Which route draws the next case, and which other routes run that case too."""

import collections
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import attrs

# Cases drawn for other routes lack a route's own options, so they get only part of its time.
GUEST_SHARE = 0.25
# Seconds for each route of a team, before its lane moves on. Moving may cost seconds of importing.
SHORTEST_TURN, LONGEST_TURN = 3.0, 45.0
MOVING = 5.0  # How far behind a team must be, for a lane that has not imported it.
FLOOR = 1 / 3  # Of an equal share, which a route gets whatever it finds.
HALF_LIFE = 300.0  # Of a find, in its route's own seconds.
USUAL_FINDS, USUAL_SECONDS = 0.1, 30.0  # What is assumed of a route before it has run.
FIRST_TRIES = 3  # For a runtime's first verdict.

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
    served: float = 0.0  # Both, with each second divided by the route's weight at the time.
    recent_seconds: float = 0.0
    recent_finds: float = 0.0  # Bugs and kernels that the campaign first met on this route.
    has_judged: bool = False

    @property
    def typical(self) -> float:
        return self.own_seconds / self.finished if self.finished else 1.0

    @property
    def rate(self) -> float:
        return (self.recent_finds + USUAL_FINDS) / (self.recent_seconds + USUAL_SECONDS)

    def spend(self, seconds: float, weight: float) -> None:
        kept = 0.5 ** (seconds / HALF_LIFE)
        self.served += seconds / weight
        self.recent_finds *= kept
        self.recent_seconds = self.recent_seconds * kept + seconds


@attrs.define
class _Turn:
    team: Team
    seconds_left: float


def split_evenly(cases: int, routes: Sequence[str]) -> dict[str, int]:
    each, more = divmod(cases, len(routes))
    return {route: each + (position < more) for position, route in enumerate(routes)}


class Schedule:
    """Shares time between routes by how often each has lately met another bug.

    A lane stays with one team for a turn, and then takes the team that is furthest behind. After
    its first turn, each runtime that has judged nothing gets a case. With quotas of cases, a
    route's whole team runs them, so that the work does not depend on any clock.
    """

    def __init__(
        self, quotas: Mapping[str, int] | None, runtime_of: Callable[[str], str] = str
    ) -> None:
        self.quotas = quotas
        self.accounts: dict[str, Account] = collections.defaultdict(Account)
        self._runtime_of = runtime_of
        self._weights: dict[str, float] = {}  # Their mean is 1.
        self._retired: set[str] = set()
        self._teams: dict[str, list[Team]] = {}  # Machines differ, so each lane has its own.
        self._visited: dict[str, set[Team]] = {}
        self._turns: dict[str, _Turn] = {}

    def admit(self, lane: str, teams: Iterable[Sequence[str]]) -> None:
        self._teams[lane], self._visited[lane] = [tuple(team) for team in teams], set()
        for route in (route for team in self._teams[lane] for route in team):
            self.accounts.setdefault(route, Account())
        self._weigh()

    def dismiss(self, lane: str) -> None:
        del self._teams[lane], self._visited[lane]
        self._turns.pop(lane, None)

    def note_find(self, route: str, worth: float = 1.0) -> None:
        self.accounts[route].recent_finds += worth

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
        self._weigh()
        turn = self._turns.pop(lane, None)
        if turn is None or turn.seconds_left <= 0 or turn.team not in teams:
            turn = self._next_turn(self._visited[lane], teams, seconds_left)
        self._visited[lane].add(turn.team)
        self._turns[lane] = turn
        return turn.team

    def _next_turn(self, visited: set[Team], teams: list[Team], seconds_left: float) -> _Turn:
        untried = self._untried() if visited else set()
        if team := next((team for team in teams if untried.intersection(team)), None):
            return _Turn(team, 0.0)
        team = min(teams, key=lambda team: self._served(team) + MOVING * (team not in visited))
        # Turns start short, so that every route is reached early. They shorten again towards
        # the end, so that the shares come out right.
        share = seconds_left * len(self._teams) / len(self.accounts) / 2
        weight = sum(self._weights[route] for route in team) / len(team)
        seconds = min(weight * min(3 * self._served(team), share), LONGEST_TURN)
        return _Turn(team, len(team) * max(seconds, SHORTEST_TURN))

    def next_task(self, team: Team, is_ready: Callable[[str], bool]) -> Task | None:
        members = {route: self.accounts[route] for route in team if route not in self._retired}
        if not (ready := [route for route in members if self.wants(route) and is_ready(route)]):
            return None
        if self.quotas is None:
            untried = self._untried() if any(not members[r].has_judged for r in ready) else set()
            route = min(ready, key=lambda name: (name not in untried, self._committed(name)))
            also_on = [
                n for n, a in members.items() if a.guest_seconds < GUEST_SHARE * a.own_seconds
            ]
        else:
            route, also_on = min(ready, key=lambda name: members[name].drawn), list(members)
        members[route].drawn += 1
        others = tuple(name for name in also_on if name != route)
        seconds = sum(members[name].typical for name in (route, *others))
        return Task(route, members[route].drawn - 1, others, seconds)

    def charge(
        self, lane: str, route: str, seconds: Mapping[str, float], is_judged: bool = True
    ) -> None:
        """A task of the route has ended, and took so long on each route that ran it."""
        if lane in self._turns:
            self._turns[lane].seconds_left -= sum(seconds.values())
        self.accounts[route].finished += 1
        self.accounts[route].has_judged |= is_judged
        for name, spent in seconds.items():
            self.accounts[name].spend(spent, self._weights.get(name, 1))
            if name == route:
                self.accounts[name].own_seconds += spent
            else:
                self.accounts[name].guest_seconds += spent

    def _weigh(self) -> None:
        rates = {route: account.rate for route, account in self.accounts.items()}
        scale = (1 - FLOOR) * len(rates) / (sum(rates.values()) or 1)
        self._weights = {route: FLOOR + scale * rate for route, rate in rates.items()}

    def _untried(self) -> set[str]:
        """The routes of runtimes that have judged nothing, and have no case under way."""
        tried = {
            self._runtime_of(route)
            for route, a in self.accounts.items()
            if a.has_judged or a.drawn > a.finished or a.drawn >= FIRST_TRIES
        }
        return {r for r in self.accounts if self._runtime_of(r) not in tried} - self._retired

    def _committed(self, route: str) -> float:
        """What it was served, plus a guess for the tasks under way."""
        account = self.accounts[route]
        under_way = account.typical * (account.drawn - account.finished)
        return account.served + under_way / self._weights[route]

    def _served(self, team: Team) -> float:
        """The mean of its routes, with what is left of other lanes' turns."""
        weights = {route: self._weights[route] for route in team if route not in self._retired}
        spent = sum(self._committed(route) * weight for route, weight in weights.items())
        promised = sum(max(0, t.seconds_left) for t in self._turns.values() if t.team == team)
        return (spent + promised) / (sum(weights.values()) or 1)
