"""A replay's results as an exit code, as lines, as JSON, as JUnit XML and as Markdown."""

import collections
from typing import Any
from xml.etree import ElementTree

import attrs
from rich.text import Text

from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.replay.rerun import Bug, Replayed, Result
from seqfuzz.fuzz.report import markdown
from seqfuzz.fuzz.store.documents import FORMAT
from seqfuzz.oracles.process.emulation import is_emulated
from seqfuzz.strategies.text import clipped, counted, one_line

MOST_ROWS = 300  # In one table of the summary, which GitHub limits to 1 MiB.
MOST_IDS = 3  # In one line of what was not tested.

_BAD = (Result.FAILED, Result.HARNESS_FAULT)
_JUNIT_ELEMENTS = {
    Result.EXPECTED_FAILURE: "skipped",  # As pytest reports an expected failure.
    Result.IGNORED: "skipped",
    Result.SKIPPED: "skipped",
    Result.FAILED: "failure",
    Result.HARNESS_FAULT: "error",
}


def _words(result: Result) -> str:
    return result.replace("_", " ")


def result_line(replayed: Replayed) -> Text:
    result, entry = replayed.result, replayed.entry
    style = (
        "bold red" if result in _BAD else "dim" if result is Result.EXPECTED_FAILURE else "green"
    )
    line = Text.assemble((f"{_words(result):17}", style), one_line(f"{entry.id} {replayed.title}"))
    if result is not Result.EXPECTED_FAILURE:
        line.append(f"\n{'':17}{one_line(replayed.reason)}")
    return line


def bug_line(replayed: Replayed) -> Text:
    """For someone who asks which bugs they have, and not whether a corpus is in order."""
    bug, entry = replayed.bug, replayed.entry
    style = {Bug.PRESENT: "red", Bug.ABSENT: "green", Bug.DIFFERENT: "yellow"}.get(bug, "dim")
    line = Text.assemble((f"{bug:10}", style), one_line(f"{entry.id} {replayed.title}"))
    if bug in (Bug.DIFFERENT, Bug.UNKNOWN) or replayed.result in _BAD:
        line.append(f"\n{'':10}{one_line(replayed.reason)}", "dim")
    return line


@attrs.frozen
class ReplayReport:
    results: list[Replayed]
    damaged: list[str]

    @property
    def counts(self) -> collections.Counter[Result]:
        return collections.Counter(replayed.result for replayed in self.results)

    @property
    def nothing_ran(self) -> bool:
        return self.counts[Result.SKIPPED] == len(self.results)

    @property
    def exit_code(self) -> ExitCode:
        if self.damaged:
            return ExitCode.BAD_INPUT
        if self.counts[Result.HARNESS_FAULT] or self.nothing_ran:
            return ExitCode.HARNESS_FAULT
        return ExitCode.FOUND if self.counts[Result.FAILED] else ExitCode.NOTHING_NEW

    @property
    def summary(self) -> str:
        parts = [
            f"{_words(result)}: {self.counts[result]}" for result in Result if self.counts[result]
        ]
        parts += [f"unreadable: {len(self.damaged)}"] if self.damaged else []
        total = counted(len(self.results) + len(self.damaged), "entry", "entries")
        ending = " Nothing ran, which is a failure." if self.nothing_ran else ""
        return f"{total}{' (' + ', '.join(parts) + ')' if parts else ''}.{ending}"

    @property
    def not_tested(self) -> list[str]:
        """A line for each reason, the commonest first."""
        ids = collections.defaultdict(list)
        for replayed in self.results:
            if replayed.untested:
                ids[replayed.untested].append(replayed.entry.id)
        lines = []
        for why, named in sorted(ids.items(), key=lambda item: -len(item[1])):
            shown = ", ".join(named[:MOST_IDS]) + ", …" * (len(named) > MOST_IDS)
            lines.append(one_line(f"{counted(len(named), 'entry', 'entries')} ({shown}): {why}"))
        unread = counted(len(self.damaged), "file or folder", "files or folders")
        return lines + [f"{unread} that cannot be read"] * bool(self.damaged)

    @property
    def bugs_summary(self) -> str:
        bugs = collections.Counter(replayed.bug for replayed in self.results)
        checked = counted(len(self.results) - bugs[Bug.UNKNOWN], "known bug")
        stages = collections.Counter(r.entry.stage for r in self.results if r.bug is Bug.PRESENT)
        where = ", ".join(f"{stage} {count}" for stage, count in stages.most_common())
        rest = f" {bugs[Bug.UNKNOWN]} could not be checked." if bugs[Bug.UNKNOWN] else ""
        found = f"Your runtimes have {bugs[Bug.PRESENT]} of {checked}"
        return one_line(f"{found}{f' ({where})' if where else ''}.{rest}")

    def as_markdown(self) -> str:
        """What needs a look stands open, and the rest is folded away."""

        def table(results: list[Replayed]) -> str:
            rows = [
                [_words(r.result), r.entry.id, clipped(r.title, 200), clipped(r.reason, 300)]
                for r in results[:MOST_ROWS]
            ]
            rest = f"\n\nAnd {len(results) - len(rows):,} more." * (len(results) > len(rows))
            return markdown.table(["Result", "Id", "Title", "Why"], rows) + rest

        urgent = [r for r in self.results if r.result in _BAD]
        urgent += [r for r in self.results if r.result is Result.POSSIBLY_FIXED]
        usual = [r for r in self.results if r.result not in (*_BAD, Result.POSSIBLY_FIXED)]
        others = counted(len(usual), "other entry", "other entries")
        sections = [
            f"## seqfuzz replay {'failed' if self.exit_code else 'passed'}",
            markdown.text(self.summary),
            "\n".join(f"- {markdown.text(message)}" for message in self.damaged[:MOST_ROWS]),
            table(urgent) if urgent else "",
            f"<details><summary>{others}</summary>\n\n{table(usual)}\n\n</details>"
            if usual
            else "",
            "Not tested:" if self.not_tested else "",
            "\n".join(f"- {markdown.text(clipped(s, 400))}" for s in self.not_tested[:MOST_ROWS]),
        ]
        return "\n\n".join(filter(None, sections)) + "\n\n"

    def as_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "counts": {result.value: self.counts[result] for result in Result},
            "entries": [
                {
                    "id": replayed.entry.id,
                    "path": str(replayed.path),
                    "title": replayed.entry.title,
                    "status": replayed.entry.status.value,
                    "result": replayed.result.value,
                    "reason": replayed.reason,
                    "bug": replayed.bug.value,
                    "gpu": replayed.gpu,
                    "emulated": is_emulated(replayed.gpu),
                }
                for replayed in self.results
            ],
            "damaged": self.damaged,
            "not_tested": self.not_tested,
        }

    def as_junit(self) -> bytes:
        suite = ElementTree.Element("testsuite", name="seqfuzz")

        def add(name: str, seconds: float, element: str | None, kind: str, message: str) -> None:
            fields = {"classname": "corpus", "name": one_line(name), "time": f"{seconds:.3f}"}
            test = ElementTree.SubElement(suite, "testcase", fields)
            if element:
                ElementTree.SubElement(test, element, type=kind, message=one_line(message))

        for replayed in self.results:
            name, result = f"{replayed.entry.id} {replayed.title}", replayed.result
            add(name, replayed.seconds, _JUNIT_ELEMENTS.get(result), result.value, replayed.reason)
        for message in self.damaged:
            add(message.partition(": ")[0], 0, "error", "damaged", message)
        suite.set("tests", str(len(suite)))
        for total, element in (
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            suite.set(total, str(len(suite.findall(f"testcase/{element}"))))
        suites = ElementTree.Element("testsuites")
        suites.append(suite)
        ElementTree.indent(suites)
        return bytes(ElementTree.tostring(suites, "utf-8", xml_declaration=True))
