import itertools
import types

from seqfuzz.fuzz.campaign.job import Job
from seqfuzz.fuzz.campaign.scheduling import allowance
from seqfuzz.fuzz.campaign.scheduling.allowance import Allowance
from seqfuzz.fuzz.campaign.scheduling.backlog import Backlog
from seqfuzz.fuzz.campaign.scheduling.shrink_queue import ShrinkQueue
from seqfuzz.fuzz.installation.machine import Machine
from seqfuzz.fuzz.store.entry import this_hardware
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.blocks.recurrent import Cell
from tests.support import case_of, infer, layer


def test_many_kinds_of_error_do_not_starve_the_wrong_values(tmp_path, monkeypatch):
    monkeypatch.setattr(
        allowance, "time", types.SimpleNamespace(monotonic=itertools.count().__next__)
    )
    machine = Machine("", this_hardware(None), {"torch": None}, {"torch": {}}, {})
    backlog, case = Backlog(tmp_path, Device.CPU), case_of([layer(Cell.RNN)], infer(1))
    errors = [Outcome(Verdict.ERROR, message=f"OSError: {words}") for words in "abcdefgh"]
    for index, outcome in enumerate([*errors, *[Outcome(Verdict.MISMATCH, Wrong.VALUES)] * 8]):
        backlog.add(Job("torch", index), "torch", Failure(case, outcome), machine)
    queue, taken = ShrinkQueue(backlog, Allowance(3600)), []
    for _ in range(8):
        item, _ = queue.begin("1", machine, 1, 0, False)
        taken.append(backlog.waiting[item].outcome.verdict)
        queue.end("1")
    assert taken.count(Verdict.MISMATCH) == 4
