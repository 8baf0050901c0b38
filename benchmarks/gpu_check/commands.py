"""The parts that are other commands: the tests marked `gpu`, and a campaign."""

import collections
import json
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.gpu_check.part import Part, Result, result_of
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.strategies.text import one_line

ROOT = Path(__file__).parents[2]
GRACE_SECONDS = 10
LEAST_CAMPAIGN_SECONDS = 5


class Command:
    """A Python module that runs in the background, and prints to files named after `stem`."""

    def __init__(self, arguments: Sequence[str], stem: Path) -> None:
        self.output, self.errors = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self.output.open("wb") as output, self.errors.open("wb") as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                # A shell's background job ignores Ctrl-C, and its children would inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def finish(self, end: float) -> int:
        """Wait until `end`, then stop it as Ctrl-C does, so that it still reports."""
        for longest_wait, ending in (
            (end - time.monotonic(), signal.SIGINT),
            (GRACE_SECONDS, signal.SIGKILL),
        ):
            try:
                return self._process.wait(max(0, longest_wait))
            except subprocess.TimeoutExpired:
                self._process.send_signal(ending)
        return self._process.wait()

    def last_words(self) -> str:
        said = self.errors.read_text(errors="replace") or self.output.read_text(errors="replace")
        return one_line(" ".join(said.strip().splitlines()[-3:]))


def start_tests(folder: Path, emulate: bool) -> Command:
    arguments = ["pytest", "-m", "gpu", "-v", "-p", "no:cacheprovider", *["--emulate"] * emulate]
    arguments += ["-p", "benchmarks.gpu_check.order"]
    return Command([*arguments, f"--junitxml={folder / 'tests.xml'}"], folder / "tests")


def finish_tests(command: Command, folder: Path, end: float) -> Part:
    code = command.finish(end)
    try:
        cases = list(ElementTree.parse(folder / "tests.xml").iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return Part(Result.NOT_RUN, f"pytest left no results: {command.last_words()}")
    names: dict[str, list[str]] = collections.defaultdict(list)
    for case in cases:
        if name := case.get("name"):  # The test that was interrupted has none.
            tags = {child.tag for child in case}
            failed = tags & {"failure", "error"}
            names["failed" if failed else "skipped" if "skipped" in tags else "passed"].append(name)
    data = {kind: names[kind] for kind in ("passed", "failed", "skipped")}
    stopped = code == 2 and not data["failed"]
    broken = code not in (0, 1, 2)
    summary = ", ".join(f"{len(tests)} {kind}" for kind, tests in data.items())
    return Part(
        result_of(
            failed=broken or bool(data["failed"]), ran=bool(data["passed"]), complete=not stopped
        ),
        summary + "; stopped before the last" * (code == 2),
        (*(f"failed: {name}" for name in data["failed"]), *[command.last_words()] * broken),
        {**data, "exit_code": code},
    )


def fuzz(folder: Path, scratch: Path, emulate: bool, end: float) -> Part:
    """New entries go to `folder`. The checkout's corpus is left as it is."""
    corpus = scratch / "corpus"
    shutil.copytree(ROOT / "corpus", corpus)
    known = set(corpus.rglob("*"))
    seconds = int(end - time.monotonic()) - GRACE_SECONDS
    if seconds < LEAST_CAMPAIGN_SECONDS:
        return Part(Result.NOT_RUN, "no time was left")
    arguments = ["seqfuzz", "run", "--device=GPU", *["--emulate"] * emulate, "--json"]
    arguments += [f"--duration={seconds}s", f"--corpus={corpus}", f"--out={scratch / 'run'}"]
    command = Command(arguments, folder / "campaign")
    try:
        command.finish(end)
    finally:
        code = command.finish(time.monotonic())
        for path in set(corpus.rglob("*")) - known:
            if path.suffix in (".json", ".npz"):
                _keep(path, folder / "corpus" / path.relative_to(corpus))
    try:
        summary = json.loads(command.output.read_bytes())
    except ValueError:
        return Part(Result.FAILED, f"it ended with code {code}: {command.last_words()}")
    for path in map(Path, summary["unconfirmed"]):
        for file in path.parent.glob(f"{path.stem}.*"):
            _keep(file, folder / "unconfirmed" / file.name)
    new = [finding for finding in summary["findings"] if finding["new"]]
    faults = summary["harness_faults"]
    return Part(
        result_of(
            failed=bool(faults) or code not in (ExitCode.NOTHING_NEW, ExitCode.FOUND),
            ran=bool(summary["cases"]),
            complete=not summary["interrupted"],
        ),
        f"{summary['cases']:,} cases in {summary['seconds']:.0f} s; {len(new)} new findings, "
        f"{len(summary['findings']) - len(new)} known ones, {len(faults)} harness faults",
        (*(f"new: {one_line(f['title'])}" for f in new), *map(one_line, faults)),
        {**summary, "exit_code": code},
    )


def _keep(path: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, copy)
