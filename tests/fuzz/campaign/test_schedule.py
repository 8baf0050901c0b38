import collections

import pytest

from seqfuzz.fuzz.campaign.scheduling.schedule import Schedule, split_evenly
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.footprint import LANE_MEMORY, footprint, teams
from seqfuzz.oracles.stages.target import Target

COSTS = {"cheap": 0.02, "dear": 1.0, "converter": 5.0, "compiler": 20.0}
TEAMS = [["cheap", "dear"], ["converter"], ["compiler"]]


def simulate(duration, lanes=2):
    """Return the seconds that each route got, and how often a lane changed its team."""
    schedule, clocks = Schedule(None), dict.fromkeys(range(lanes), 0.0)
    for lane in clocks:
        schedule.admit(lane, TEAMS)
    spent, changes, last = collections.Counter(), 0, {}
    while clocks[lane := min(clocks, key=clocks.get)] < duration:
        team = schedule.team_for(lane, duration - clocks[lane])
        task = schedule.next_task(team, bool)
        seconds = {route: COSTS[route] for route in (task.route, *task.also_on)}
        schedule.charge(lane, task.route, seconds)
        spent.update(seconds)
        clocks[lane] += sum(seconds.values())
        changes, last[lane] = changes + (last.get(lane) != team), team
    return spent, changes


def test_routes_get_equal_time_however_much_a_case_costs_and_lanes_seldom_move():
    spent, changes = simulate(1800)
    assert list(spent.values()) == pytest.approx([900] * 4, rel=0.1)
    assert changes < 80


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


def test_the_worker_that_was_idle_longest_makes_room(settings, monkeypatch):
    first, second, third = (
        Target(ROUTES[n]) for n in ("openvino", "onnx/onnxruntime", "onnx/openvino")
    )
    with Runner(settings) as runner:
        workers = [runner.worker(target) for target in (second, first)]
        assert all(worker.run(["pass"], {}).failed is None for worker in workers)
        runner.worker(second)
        held = sum(worker.resident + worker.zygote.resident for worker in workers) // 2**20
        room = held + footprint([third.route]) - 20
        monkeypatch.setattr("seqfuzz.oracles.process.footprint.LANE_MEMORY", room)
        runner.worker(third)
        assert [worker.zygote.is_lost for worker in workers] == [False, True]
