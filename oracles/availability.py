"""Which routes an interpreter can run, and on which devices."""

import json
import shutil
import subprocess
from collections.abc import Iterable, Sequence

import attrs

from seqfuzz.oracles.differential import Runner, Target
from seqfuzz.oracles.paste import paste
from seqfuzz.oracles.routes import Route
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.verdict import HarnessFault

_SURVEY = """
import ctypes, importlib.util, json, sys
sys.path = [p for p in sys.path if p]
try:
    driver = bool(ctypes.CDLL("libcuda.so.1"))
except OSError:
    driver = False
print(json.dumps([[m for m in sys.argv[1:] if importlib.util.find_spec(m)], driver]))
"""


class BadInterpreter(Exception):
    """The message says why the interpreter cannot be a worker."""


@attrs.frozen
class Installation:
    """What can be told about an interpreter without importing any runtime."""

    modules: frozenset[str]
    has_cuda_driver: bool

    def missing(self, route: Route) -> str | None:
        if absent := [module for module in route.modules if module not in self.modules]:
            return f"{' and '.join(absent)} not installed: pip install {route.install}"
        return None


@attrs.frozen
class Gpu:
    name: str | None
    why_not: str = ""


def survey(python: str, routes: Iterable[Route]) -> Installation:
    if shutil.which(python) is None:
        raise BadInterpreter(f"the interpreter {python} does not exist or is not executable")
    modules = {"numpy", *(module for route in routes for module in route.modules)}
    try:
        answer = subprocess.run(
            [python, "-c", _SURVEY, *modules],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=True,
        )
        found, driver = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError, TypeError):
        raise BadInterpreter(f"{python} is not a working Python 3 interpreter") from None
    if "numpy" not in found:
        raise BadInterpreter(f"the interpreter {python} has no numpy, which every worker needs")
    return Installation(frozenset(found), driver)


def find_gpus(
    routes: Sequence[Route], installation: Installation, runner: Runner
) -> dict[str, Gpu]:
    """Ask each route's runtime for its GPU. Without a driver, CUDA runtimes need no asking."""
    gpus = {}
    for route in routes:
        if reason := installation.missing(route):
            gpus[route.name] = Gpu(None, reason)
        elif route.runtime.needs_cuda and not installation.has_cuda_driver:
            gpus[route.name] = Gpu(None, "it needs CUDA, and there is no NVIDIA driver")
        else:
            runner.worker(Target(route, Device.GPU))
    return {route.name: gpus.get(route.name) or _ask(route, runner) for route in routes}


def _ask(route: Route, runner: Runner) -> Gpu:
    question = 'import numpy\nseen = {"name": numpy.array(find_gpu())}'
    pasted = paste(route.runtime.source, question)
    worker = runner.worker(Target(route, Device.GPU))
    try:
        execution = worker.run(["\n".join([*pasted.imports, *pasted.definitions, question])], {})
    except HarnessFault as fault:
        return Gpu(None, str(fault))
    if execution.failed:
        return Gpu(None, execution.message.partition(": ")[2] or execution.message)
    return Gpu(str(execution.results[0]["name"]))
