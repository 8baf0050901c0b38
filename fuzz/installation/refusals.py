"""Saying why an interpreter, or the routes that were asked for, cannot run."""

from collections.abc import Iterable, Mapping

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.oracles.availability import BadInterpreter, Installation, survey
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.route import Route

NEEDS_GPU = "it runs only on a GPU: give --device GPU"


def inspect_interpreter(settings: WorkerSettings, routes: Iterable[Route]) -> Installation:
    try:
        return survey(settings, routes)
    except BadInterpreter as error:
        raise BadInput(str(error)) from None


def refusal(headline: str, reasons: Mapping[str, str], way_out: str) -> BadInput:
    width = max(map(len, reasons), default=0)
    lines = [f"  {name:{width}}  {reason}" for name, reason in reasons.items()]
    return BadInput("\n".join([headline, *lines, way_out]))


def no_gpu(reasons: Mapping[str, str], emulated: bool = False) -> BadInput:
    if emulated:
        way_out = "See `seqfuzz routes --emulate`."
        return refusal("no route can run on the emulated GPUs", reasons, way_out)
    way_out = (
        "See `seqfuzz routes`, or fuzz the GPU back ends on software devices: "
        "make fuzz DEVICE=GPU EMULATE=1 (seqfuzz run --device GPU --emulate)"
    )
    return refusal("no route can run on GPU", reasons, way_out)
