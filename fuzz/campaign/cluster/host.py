"""The process that runs a Dask worker's lanes. It answers each request from its socket.

Dask's own process has threads, so it cannot fork, and it may serve other campaigns as well.
"""

import contextlib
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

import attrs

from seqfuzz.fuzz.bookkeeping.deadline import Deadline, cpu_seconds
from seqfuzz.fuzz.campaign.cluster.messages import Assignment, Reply, Round
from seqfuzz.fuzz.campaign.lane import Setting
from seqfuzz.fuzz.campaign.lane_pool import LocalLanes, News
from seqfuzz.fuzz.campaign.plan import Plan, make_plan
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation.machine import lanes_that_fit
from seqfuzz.fuzz.installation.plugins import add_installed_plugins, add_plugin
from seqfuzz.fuzz.installation.selection import parse_interpreter
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.oracles.errors import HarnessFault

WAIT_FOR_NEWS = 0.1
LEASE_SECONDS = 120  # Without a word from the coordinator, which must then have died.


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    with contextlib.suppress(EOFError, ConnectionError), tempfile.TemporaryDirectory() as scratch:
        try:
            _serve(connection, connection.recv(), Path(scratch))
        except (BadInput, HarnessFault) as error:
            connection.send(Reply(problem=str(error)))
        except OSError as error:
            connection.send(Reply(problem=f"{error.filename or 'seqfuzz'}: {error.strerror}"))


def _serve(connection: Connection, assignment: Assignment, scratch: Path) -> None:
    plan, deadline = _plan(assignment, scratch), Deadline(None)
    request = plan.request
    count = request.launch.workers or lanes_that_fit(request.device, assignment.threads)
    with LocalLanes(Setting(plan, assignment.starting, deadline), count, assignment.name) as lanes:
        spent, measured_at = 0.0, 0.0
        while True:
            news: News = lanes.receive(WAIT_FOR_NEWS)
            # Adding up the processes' time costs milliseconds.
            if time.monotonic() - measured_at > 1:
                spent, measured_at = cpu_seconds(), time.monotonic()
            connection.send(Reply(news, spent))
            if not connection.poll(LEASE_SECONDS):
                return None
            asked: Round | None = connection.recv()
            if asked is None:
                return connection.send(Reply(cpu_seconds=cpu_seconds()))
            deadline.bring_forward(-asked.seconds_left)
            for lane, order in asked.orders:
                lanes.send(lane, order)


def _plan(assignment: Assignment, scratch: Path) -> Plan:
    add_installed_plugins()
    for name, source in assignment.plugins.items():
        path = scratch / Path(name).name
        path.write_bytes(source)
        add_plugin(path)
    request, found = assignment.request, {name: route_named(name) for name in assignment.routes}
    settings = attrs.evolve(
        parse_interpreter(request.launch.python),
        timeout=request.settings.timeout,
        memory_limit=request.settings.memory_limit,
    )
    plan = make_plan(
        attrs.evolve(
            request,
            routes={route: False for route in found.values() if route},
            settings=settings,
            out=scratch,
        )
    )
    plan.left_out.update({n: "its plugin is not installed" for n, r in found.items() if not r})
    return plan
