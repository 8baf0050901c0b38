"""Which routes the interpreters can run, and on which devices."""

import concurrent.futures
import json
import shutil
import subprocess
from collections.abc import Iterable, Sequence

import attrs
import numpy as np
from packaging.requirements import Requirement

from seqfuzz.oracles.backends.named_routes import MARK
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process import emulation
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent, Weights
from seqfuzz.strategies.data.case import Case, Model
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import F

_SURVEY = """
import sys
sys.path = [p for p in sys.path if p]
import ctypes, importlib.metadata, importlib.util, json
def version(module):
    for folder in sys.path:  # In import order, as one build may lie over another.
        for name in (module, module + "-gpu"):
            for found in importlib.metadata.distributions(name=name, path=[folder]):
                return found.version
try:
    driver = bool(ctypes.CDLL("libcuda.so.1"))
except OSError:
    driver = False
print(json.dumps([{m: version(m) for m in sys.argv[1:] if importlib.util.find_spec(m)}, driver]))
"""

_NOT_SMALL, _TRIES = frozenset({F.LONG, F.WIDE, F.MIXED, F.STACKED, F.EMPTY}), 10
_DISTRIBUTIONS = {"tree": "dm-tree"}  # Where the name for pip is not the module's.


def distribution(module: str) -> str:
    return _DISTRIBUTIONS.get(module, module).replace("_", "-")


class BadInterpreter(Exception):
    """The message says why the interpreter cannot be a worker."""


@attrs.frozen
class Installation:
    """What can be told about the interpreters without importing any runtime."""

    settings: WorkerSettings
    packages: dict[str, dict[str, str | None]]  # By interpreter: each package, with its version.
    has_cuda_driver: bool

    def versions(self, route: Route) -> dict[str, str]:
        found = self.packages[self.settings.python_for(route)]
        return {name: version for name in route.packages if (version := found.get(name))}

    def missing(self, route: Route) -> str | None:
        found = self.packages[self.settings.python_for(route)]
        if absent := [package for package in route.packages if package not in found]:
            if route.legacy:
                return (
                    f"{' and '.join(absent)} not installed: make legacy (seqfuzz env create legacy)"
                )
            names = " ".join(map(distribution, absent))
            return f"{' and '.join(absent)} not installed: pip install {names}"
        for program in (program for stage in route.stages for program in stage.programs):
            if shutil.which(program) is None:
                return f"it needs {program}, which is not on the path"
        for wanted in (Requirement(text) for stage in route.stages for text in stage.versions):
            version = found[wanted.name]
            if version and not wanted.specifier.contains(version, prereleases=True):
                return f"it needs {wanted}, and {version} is installed"
        return None


@attrs.frozen
class Gpu:
    name: str | None
    why_not: str = ""


def survey(settings: WorkerSettings, routes: Iterable[Route]) -> Installation:
    wanted: dict[str, set[str]] = {settings.python: set()}
    for route in routes:
        wanted.setdefault(settings.python_for(route), set()).update(route.packages)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        answers = dict(zip(wanted, pool.map(_survey, wanted, wanted.values()), strict=True))
    found = {python: packages for python, (packages, _) in answers.items()}
    return Installation(settings, found, has_cuda_driver=answers[settings.python][1])


def _survey(python: str, packages: set[str]) -> tuple[dict[str, str | None], bool]:
    if shutil.which(python) is None:
        raise BadInterpreter(f"the interpreter {python} does not exist or is not executable")
    try:
        answer = subprocess.run(
            [python, "-c", _SURVEY, "numpy", *packages],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=True,
        )
        found, driver = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError, TypeError):
        raise BadInterpreter(f"{python} is not a working Python 3.8 or newer") from None
    if "numpy" not in found:
        raise BadInterpreter(f"the interpreter {python} has no numpy, which every worker needs")
    return found, driver


def absence(route: Route, runner: Runner, emulated: bool = False) -> str | None:
    """Why the provider, device or runner in the route's name cannot be used, if it cannot."""
    if not route.runtime.presence:
        return None
    execution = runner.ask(Target(route, emulated=emulated), route.runtime.presence)
    return execution.failed and (execution.message.partition(": ")[2] or execution.message)


def find_gpus(
    routes: Sequence[Route], installation: Installation, runner: Runner, emulated: bool = False
) -> dict[str, Gpu]:
    """Ask each runtime once for its GPU. Without a driver, CUDA runtimes need no asking."""
    answers: dict[str, Gpu] = {}

    def find(route: Route) -> Gpu:
        runtime, target = route.runtime, Target(route, Device.GPU, emulated)
        if reason := installation.missing(route):
            return Gpu(None, reason)
        if route.cpu_only and target.device is not Device.OTHER:
            return Gpu(None, "it runs only on the CPU")
        if runtime.needs_cuda and emulated:
            return Gpu(None, "it needs CUDA, which cannot be emulated")
        if runtime.needs_cuda and not installation.has_cuda_driver:
            return Gpu(None, "it needs CUDA, and there is no NVIDIA driver")
        if runtime.needs_cuda and route.environment(Device.GPU).get("CUDA_VISIBLE_DEVICES") == "":
            return Gpu(None, "its converter's CUDA is not the runtime's")
        if runtime.stage.name not in answers:
            answers[runtime.stage.name] = _ask(target, runner)
        return answers[runtime.stage.name]

    return {route.name: find(route) for route in routes}


def _ask(target: Target, runner: Runner) -> Gpu:
    question = f'import numpy\nseen = {{"name": numpy.array({target.route.runtime.find_gpu})}}'
    try:
        execution = runner.ask(target, question)
    except HarnessFault as fault:
        return Gpu(None, str(fault))
    if execution.failed:
        return Gpu(None, execution.message.partition(": ")[2] or execution.message)
    name = str(execution.results[0]["name"])
    if target.route.runtime.needs_cuda and (problem := _why_no_lstm(target, runner)):
        return Gpu(None, f"{name} cannot run a small LSTM: {problem}")
    if target.emulated:
        return Gpu(emulation.MARK + name.removeprefix(emulation.MARK))
    if name.startswith(emulation.MARK):
        return Gpu(None, f"its only GPU is {name}")
    return Gpu(name)


def _why_no_lstm(target: Target, runner: Runner) -> str:
    """A build lists a card that it has no kernels for, and every case would then be a finding."""
    weights = Weights(np.ones((4, 1, 1)), np.ones((4, 1, 1)))
    case = Case(Model((2, 1, 1), (Recurrent(Cell.LSTM, weights),)), (Infer(np.ones((2, 1, 1))),))
    try:
        outcome = runner.check(case, target)
    except HarnessFault as fault:
        return str(fault)
    return outcome.message if outcome.verdict in (Verdict.ERROR, Verdict.CRASH) else ""


# ONNX Runtime's CUDA provider is in a distribution of its own, which has the same module.
ONNXRUNTIME_GPU = "onnxruntime-gpu"
_CUDA_PROVIDERS = ("CUDAExecutionProvider", "TensorrtExecutionProvider")


def distribution_on(module: str, route: Route, gpu: bool) -> str:
    """What pip must install for the module to serve the route, on a GPU or not."""
    named = route.name.partition(MARK)[2]
    on_cuda = named in _CUDA_PROVIDERS if named else gpu and route.runtime.needs_cuda
    runs_it = module == "onnxruntime" and module in route.runtime.stage.modules
    return ONNXRUNTIME_GPU if on_cuda and runs_it else distribution(module)


def why_refused(setting: str, target: Target, runner: Runner) -> str:
    """What stops a small case with the setting, of those that run without it."""
    source = CaseSource(target.route.scope(target.device, frozenset(), _NOT_SMALL))
    for case in filter(None, map(source.draw, map(str, range(_TRIES)))):
        if runner.check(case, target).verdict is Verdict.AGREE:
            try:
                outcome = runner.check(attrs.evolve(case, settings=(setting,)), target)
            except HarnessFault as fault:
                return str(fault).partition(": ")[2]
            stopped = outcome.verdict in (Verdict.ERROR, Verdict.UNSUPPORTED)
            return outcome.message if stopped and outcome.step is None else ""
    return ""
