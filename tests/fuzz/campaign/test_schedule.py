import collections

import pytest

from seqfuzz.fuzz.campaign.scheduling.schedule import FLOOR, Schedule, split_evenly
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.process.footprint import LANE_MEMORY, footprint, teams

COSTS = {"cheap": 0.02, "dear": 1.0, "converter": 5.0, "compiler": 20.0}
TEAMS = [["cheap", "dear"], ["converter"], ["compiler"]]


def simulate(duration, lanes=2, finds=lambda route, clock: False, runtime_of=str):
    """Return the seconds that each route got, and how often a lane changed its team."""
    schedule, clocks = Schedule(None, runtime_of), dict.fromkeys(range(lanes), 0.0)
    for lane in clocks:
        schedule.admit(lane, TEAMS)
    spent, changes, last = collections.Counter(), 0, {}
    while clocks[lane := min(clocks, key=clocks.get)] < duration:
        team = schedule.team_for(lane, duration - clocks[lane])
        task = schedule.next_task(team, bool)
        seconds = {route: COSTS[route] for route in (task.route, *task.also_on)}
        schedule.charge(lane, task.route, seconds)
        if finds(task.route, clocks[lane]):
            schedule.note_find(task.route)
        spent.update(seconds)
        clocks[lane] += sum(seconds.values())
        changes, last[lane] = changes + (last.get(lane) != team), team
    return spent, changes


def test_routes_that_find_nothing_get_equal_time_and_lanes_seldom_move():
    spent, changes = simulate(1800)
    assert list(spent.values()) == pytest.approx([900] * 4, rel=0.1)
    assert changes < 80


def test_a_route_that_keeps_meeting_bugs_gets_most_and_the_others_their_floor():
    spent, _ = simulate(1800, finds=lambda route, clock: route == "converter")
    assert spent.pop("converter") > 2200
    assert min(spent.values()) > 0.9 * FLOOR * 900


def test_time_moves_on_when_the_finds_do():
    early, late = (lambda route, clock: route == "converter" and clock < 100), "compiler"
    spent, _ = simulate(7200, finds=lambda r, clock: early(r, clock) or (r == late and clock > 600))
    assert spent[late] > 3 * spent["converter"]


@pytest.mark.parametrize(("runtime_of", "is_reached"), [(str, True), (lambda route: "one", False)])
def test_each_runtime_gets_a_case_after_the_first_turn(runtime_of, is_reached):
    spent, _ = simulate(12, 1, lambda route, clock: route == "cheap", runtime_of)
    assert ("compiler" in spent) == is_reached


def test_a_short_campaign_starts_with_the_first_teams():
    assert set(simulate(4)[0]) == {"cheap", "dear", "converter"}


def test_a_number_of_cases_is_split_evenly_and_each_runs_on_its_team():
    schedule = Schedule(split_evenly(10, list(COSTS)))
    schedule.admit(0, TEAMS)
    tasks = [schedule.next_task(team, bool) for team in iter(lambda: schedule.team_for(0, 1), None)]
    assert [task.route[:3] for task in tasks] == ["che", "dea"] * 3 + ["con"] * 2 + ["com"] * 2
    assert (tasks[0].also_on, tasks[-1].also_on) == (("dear",), ())


def test_every_route_is_in_one_team_that_fits_a_lane():
    split = teams(ROUTES.values())
    assert [route for team in split for route in team] == list(ROUTES.values())
    assert all(footprint(team) <= LANE_MEMORY for team in split)
