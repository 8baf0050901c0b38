"""Run the tests marked gpu, measure the budgets, try TF32, fuzz, and write one file to send back.

The exit code is 1 if a part failed or could not run, and 2 if there is no GPU. A new finding is no
failure, and neither is a part that the time cut short, which is listed as incomplete.
"""

import argparse
import contextlib
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from benchmarks.gpu_check import commands
from benchmarks.gpu_check.budgets import measure_budgets
from benchmarks.gpu_check.devices import find_devices
from benchmarks.gpu_check.part import Part, Result
from benchmarks.gpu_check.report import PARTS, Report
from benchmarks.gpu_check.tf32 import try_tf32
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation.inputs import parse_duration
from seqfuzz.fuzz.installation.selection import parse_interpreter, require_emulator
from seqfuzz.fuzz.store.atomic import ensure_writable_file
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.process.zygote import OutOfTime

# The share of the time by which each part is stopped. The tests run beside them, to the end.
DEVICES_BY, TF32_BY, BUDGETS_BY = 0.25, 0.4, 0.6
# The budgets aim to end earlier, so that a slow route does not cost the last ones their turn.
BUDGETS_AIM = 0.45


def check(report: Report, settings: WorkerSettings, seconds: float, scratch: Path) -> None:
    def at(share: float) -> float:
        return report.started + share * seconds

    def attempt(name: str, part: Callable[[], Part]) -> None:
        try:
            report.add(name, part())
        except Exception as error:  # Time on a GPU is scarce, so the other parts still run.
            details = {"traceback": traceback.format_exc()}
            report.add(name, Part(Result.FAILED, f"{type(error).__name__}: {error}", (), details))

    limit = at(DEVICES_BY)
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(Runner(settings, lambda: time.monotonic() > limit))
        try:
            targets, devices = find_devices(runner, report.emulated)
        except OutOfTime:
            targets, devices = [], Part(Result.FAILED, "the time ran out. Give a longer --duration")
        report.add("devices", devices)
        if not targets:
            return
        tests = commands.start_tests(report.folder, report.emulated)
        # Also after Ctrl-C, when it keeps the results so far.
        stack.callback(
            attempt, "tests", lambda: commands.finish_tests(tests, report.folder, time.monotonic())
        )
        limit = at(TF32_BY)
        attempt("tf32", lambda: try_tf32(targets, runner))
        limit = at(BUDGETS_BY)
        attempt("budgets", lambda: measure_budgets(targets, runner, at(BUDGETS_AIM)))
        runner.keep_only(())
        attempt("fuzz", lambda: commands.fuzz(report.folder, scratch, report.emulated, at(1)))
        tests.finish(at(1))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--emulate", action="store_true", help="use the emulated GPUs")
    parser.add_argument("--duration", default="9m", help="for all of it [9m]")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/gpu-check.zip"), help="[runs/gpu-check.zip]"
    )
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="seqfuzz-gpu-check-") as scratch:
        report = Report(given.out, Path(scratch, "sent"), given.emulate)
        report.folder.mkdir()
        try:
            seconds = parse_duration(given.duration)
            ensure_writable_file(given.out, "--out")
            settings = parse_interpreter(None)
            if given.emulate:
                require_emulator(settings)
            check(report, settings, seconds, Path(scratch))
        except BadInput as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
        report.write()
    print("", *map(report.headline, PARTS), f"Send back {given.out}", sep="\n")
    if report.parts["devices"].result is Result.FAILED:
        if not given.emulate:
            print("Without a GPU, try: make gpu-check EMULATE=1", file=sys.stderr)
        return 2
    return int(not report.is_good)


if __name__ == "__main__":
    sys.exit(main())
