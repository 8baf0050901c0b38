"""A replay's results as an exit code, as lines, as JSON and as JUnit XML."""

import collections
from typing import Any
from xml.etree import ElementTree

import attrs
from rich.text import Text

from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.replay import Replayed, Result
from seqfuzz.fuzz.store import FORMAT
from seqfuzz.fuzz.text import counted, one_line

_BAD = (Result.FAILED, Result.HARNESS_FAULT)
_JUNIT_ELEMENTS = {
    Result.EXPECTED_FAILURE: "skipped",  # As pytest reports an expected failure.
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
    line = Text.assemble((f"{_words(result):17}", style), one_line(f"{entry.id} {entry.title}"))
    if result is not Result.EXPECTED_FAILURE:
        line.append(f"\n{'':17}{one_line(replayed.reason)}")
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
                }
                for replayed in self.results
            ],
            "damaged": self.damaged,
        }

    def as_junit(self) -> bytes:
        suite = ElementTree.Element("testsuite", name="seqfuzz")

        def add(name: str, seconds: float, element: str | None, kind: str, message: str) -> None:
            fields = {"classname": "corpus", "name": one_line(name), "time": f"{seconds:.3f}"}
            test = ElementTree.SubElement(suite, "testcase", fields)
            if element:
                ElementTree.SubElement(test, element, type=kind, message=one_line(message))

        for replayed in self.results:
            name, result = f"{replayed.entry.id} {replayed.entry.title}", replayed.result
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
