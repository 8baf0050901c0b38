"""Which route draws the next case, and which other routes run that case too."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import attrs

# Cases drawn for other routes lack a route's own options, so they get only part of its time.
GUEST_SHARE = 0.25
# Seconds for each route of a team, before its lane moves on. Moving costs seconds of importing.
SHORTEST_TURN, LONGEST_TURN = 5.0, 45.0

Team = tuple[str, ...]  # Routes that fit in a lane's memory together.


@attrs.frozen
class Task:
    route: str
    index: int
    guests: tuple[str, ...]
    team: Team

    def key(self, seed: int) -> str:
        """What the case is drawn from."""
        return f"{seed}/{self.route}/{self.index}"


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


@attrs.define
class _Turn:
    team: Team
    seconds_left: float


class Schedule:
    """Shares time equally between routes, whose costs per case differ a thousandfold.

    A lane stays with one team for a turn, and then takes the team that has had least. With a number
    of cases, each route gets an equal part and its whole team runs them, so that the work does not
    depend on any clock.
    """

    def __init__(
        self, teams: Iterable[Sequence[str]], cases: int | Mapping[str, int] | None, lanes: int = 1
    ) -> None:
        self._teams = [tuple(team) for team in teams]
        self._accounts = {route: _Account() for team in self._teams for route in team}
        self._lanes = lanes
        self._turns: dict[Hashable, _Turn] = {}
        self._quotas = cases if isinstance(cases, Mapping) else None
        if isinstance(cases, int):
            each, more = divmod(cases, len(self._accounts))
            self._quotas = {route: each + (i < more) for i, route in enumerate(self._accounts)}

    def next_task(self, lane: Hashable, seconds_left: float) -> Task | None:
        accounts, quotas = self._accounts, self._quotas
        wanted = {r for r in accounts if quotas is None or accounts[r].drawn < quotas[r]}
        teams = [team for team in self._teams if wanted.intersection(team)]
        if not teams:
            return None
        team = self._team_for(lane, teams, seconds_left) if quotas is None else teams[0]
        members = {route: accounts[route] for route in team if route in accounts}
        if quotas is None:
            route = min(members, key=lambda name: members[name].committed)
            guests = [
                n for n, a in members.items() if a.guest_seconds < GUEST_SHARE * a.own_seconds
            ]
        else:
            route = min((name for name in team if name in wanted), key=lambda n: members[n].drawn)
            guests = list(members)
        members[route].drawn += 1
        return Task(route, members[route].drawn - 1, tuple(g for g in guests if g != route), team)

    def charge(self, lane: Hashable, task: Task, seconds: dict[str, float]) -> None:
        if lane in self._turns:
            self._turns[lane].seconds_left -= sum(seconds.values())
        for route in (route for route in task.team if route in self._accounts):
            account = self._accounts[route]
            if route == task.route:
                account.finished += 1
                account.own_seconds += seconds.get(route, 0)
            else:
                account.guest_seconds += seconds.get(route, 0)

    def retire(self, route: str) -> None:
        self._accounts.pop(route, None)

    def _team_for(self, lane: Hashable, teams: list[Team], seconds_left: float) -> Team:
        turn = self._turns.pop(lane, None)
        if turn is None or turn.seconds_left <= 0 or turn.team not in teams:
            team = min(teams, key=self._served)
            # Turns start short, so that every route is reached early. They shorten again towards
            # the end, so that the shares come out even.
            share = seconds_left * self._lanes / len(self._accounts) / 2
            seconds = min(3 * self._served(team), share, LONGEST_TURN)
            turn = _Turn(team, len(team) * max(seconds, SHORTEST_TURN))
        self._turns[lane] = turn
        return turn.team

    def _served(self, team: Team) -> float:
        """Seconds for each of its routes, with what is left of other lanes' turns."""
        spent = [self._accounts[route].committed for route in team if route in self._accounts]
        promised = sum(max(0, t.seconds_left) for t in self._turns.values() if t.team == team)
        return (sum(spent) + promised) / len(spent)
