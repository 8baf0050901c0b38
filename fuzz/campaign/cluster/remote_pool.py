"""The coordinator's end of a cluster: a thread for each Dask worker, and one that finds them."""

import contextlib
import logging
import queue
import threading
import time
from pathlib import Path
from typing import Any, Self

import attrs

from seqfuzz.fuzz.bookkeeping.deadline import Deadline
from seqfuzz.fuzz.campaign.cluster.messages import Assignment
from seqfuzz.fuzz.campaign.cluster.relay import Relay
from seqfuzz.fuzz.campaign.lane_pool import News
from seqfuzz.fuzz.campaign.plan import Plan, Request, require_routes
from seqfuzz.fuzz.campaign.scheduling import events
from seqfuzz.fuzz.campaign.steering.recipes import StartingCorpus
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation.refusals import refusal
from seqfuzz.strategies.text import one_line

CONNECT_SECONDS = 10
LOOK_EVERY = 1.0


class ClusterLanes:
    order_seconds, longest_wait = 1.0, 120.0

    def __init__(self, request: Request, starting: StartingCorpus, deadline: Deadline) -> None:
        self._request, self._deadline = request, deadline
        self._assignment = Assignment(
            request=attrs.evolve(request, routes={}, repeat=None),
            routes=tuple(route.name for route in request.routes),
            plugins={path: Path(path).read_bytes() for path in request.launch.plugins},
            starting=starting,
        )
        self._client = _connect(request.launch.scheduler or "")
        self._inbox: queue.SimpleQueue[News] = queue.SimpleQueue()
        self._relays: dict[str, Relay] = {}  # By the worker's address, for as long as it is there.
        self._spent_by_departed = 0.0
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        relays, give_up = list(self._relays.values()), time.monotonic() + 2
        for relay in relays:
            relay.close()
        for relay in relays:
            relay.join(max(0, give_up - time.monotonic()))
        with contextlib.suppress(Exception):  # A scheduler that has gone fails in many ways.
            self._client.close(timeout=2)

    def make_plan(self) -> Plan:
        """From the workers that are there now, or the first to come."""
        give_up = time.monotonic() + min(self.longest_wait, self._deadline.seconds_left)
        while not self._look_for_workers():
            if time.monotonic() > give_up:
                raise BadInput("the scheduler has no workers. Start some with `dask worker`.")
            time.sleep(LOOK_EVERY / 4)
        relays = list(self._relays.values())
        while not all(relay.greeted.wait(LOOK_EVERY) for relay in relays):
            self._look_for_workers()  # One may die before it answers.
        if others := {r.label: r.problem for r in relays if r.has_other_version}:
            way_out = "Install this seqfuzz there and start those workers again, or stop them."
            raise refusal("a worker has another seqfuzz", others, way_out)
        if not (machines := [relay.machine for relay in relays if relay.machine]):
            reasons = {relay.label: one_line(relay.problem) for relay in relays}
            raise refusal("no worker can take part", reasons, "See `seqfuzz routes` there.")
        routes = {
            route: gpus[0]
            for route in self._request.routes
            if (gpus := [m.gpus[route.name] for m in machines if route.name in m.gpus])
        }
        running = {route.name for route in routes}
        left_out = {n: why for m in machines for n, why in m.left_out.items() if n not in running}
        require_routes(self._request, left_out)
        threading.Thread(target=self._watch, daemon=True).start()
        return Plan(self._request, routes, left_out)

    def send(self, lane: str, order: events.Order) -> None:
        token, _, own_name = lane.partition("/")
        for relay in list(self._relays.values()):
            if relay.token == token:
                relay.send(own_name, order)

    def receive(self, timeout: float) -> News:
        news: News = []
        with contextlib.suppress(queue.Empty):
            news += self._inbox.get(timeout=timeout)
            while True:
                news += self._inbox.get_nowait()
        return news

    def cpu_seconds(self) -> float:
        return self._spent_by_departed + sum(r.cpu_seconds for r in list(self._relays.values()))

    def _watch(self) -> None:
        while not self._closing.wait(LOOK_EVERY):
            if self._client.status == "closed":
                self.longest_wait = 0.0
                return self._inbox.put([("", events.Notice("the scheduler has gone"))])
            with contextlib.suppress(Exception):  # Without a scheduler, each relay fails by itself.
                self._look_for_workers()
        return None

    def _look_for_workers(self) -> bool:
        present = (self._client.scheduler_info(n_workers=-1) or {}).get("workers", {})
        for address, relay in list(self._relays.items()):
            if address not in present or relay.may_try_again:
                relay.abandon()
                self._spent_by_departed += self._relays.pop(address).cpu_seconds
        for address in present.keys() - self._relays.keys():
            name, threads = str(present[address]["name"]), present[address]["nthreads"]
            own = attrs.evolve(self._assignment, name=name, threads=threads)
            relay = self._relays[address] = Relay(
                self._client, address, own, self._deadline, self._inbox.put
            )
            relay.start()
        return bool(self._relays)


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise BadInput("--scheduler needs Dask: pip install distributed") from None
    # It logs a traceback for each connection that breaks, which the campaign reports itself.
    # asyncio does so for Dask's own task that was waiting on a lost worker.
    for name in ("distributed", "distributed.client", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)

    class Client(distributed.Client):  # type: ignore[misc]
        def __del__(self) -> None:
            """Dask's own hangs at exit, if the client never connected."""

    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # Each transport and each kind of bad address has its own.
        raise BadInput(one_line(f"cannot reach the scheduler {address}: {error}")) from None
