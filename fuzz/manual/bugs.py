"""The page that lists the corpus's bugs."""

import collections
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from seqfuzz.fuzz.findings.ledger import read_whole_corpus
from seqfuzz.fuzz.report import markdown
from seqfuzz.fuzz.report.facts import releases_words
from seqfuzz.fuzz.report.impact import impact_of
from seqfuzz.fuzz.report.listing import worst_first
from seqfuzz.fuzz.store.corpus import BUNDLED
from seqfuzz.fuzz.store.entry import OF_VALUES, Entry, Kind, Status
from seqfuzz.strategies.text import listed, versions_words

_COLUMNS = {
    "Wrong values": OF_VALUES,
    "Wrong shape or type": (Kind.SHAPE, Kind.DTYPE, Kind.NAMES),
    "Misuse accepted": (Kind.ACCEPTED,),
    "Crashes": (Kind.CRASH, Kind.HANG),
    "Errors": (Kind.ERROR,),
}
_INTRODUCTION = """# Bugs

`make docs` generates this page from `corpus/`. It leaves out duplicates, and entries that were
found to be no bug. Each is filed under the stage that is blamed, in the order of their
[impact](../triage.md#impact).

The audit is model-labelled: a model ran each reproducer without seqfuzz, read the passage that is
named, and searched a stored copy of the tracker. We have reported none of these, and no maintainer
has confirmed our entries. A linked report is someone else's."""


def counts_by_kind(entries: Mapping[Path, Entry]) -> dict[str, int]:
    kinds = collections.Counter(entry.kind for entry in entries.values())
    return {column: sum(kinds[kind] for kind in some) for column, some in _COLUMNS.items()}


def having(status: Status) -> dict[Path, Entry]:
    entries = read_whole_corpus(BUNDLED).entries
    return {path: entry for path, entry in entries.items() if entry.status is status}


def page() -> str:
    alive = having(Status.OPEN)
    stages = collections.Counter(entry.stage for entry in alive.values())
    groups = {
        stage: {path: entry for path, entry in alive.items() if entry.stage == stage}
        for stage in sorted(stages, key=lambda stage: (-stages[stage], stage))
    }
    corners = {path: entry for path, entry in alive.items() if impact_of(entry).is_corner_case}
    shipped = {path: entry for path, entry in alive.items() if path not in corners}
    totals = {"Can hit a shipped model": shipped, "Corner cases": corners, "All": alive}
    rows = (
        [name, *map(str, (*counts_by_kind(group).values(), len(group)))]
        for name, group in (groups | totals).items()
    )
    parts = [_INTRODUCTION, markdown.table(["Stage", *_COLUMNS, "All"], rows)]
    for heading, group in (*groups.items(), ("Fixed upstream", having(Status.FIXED))):
        parts.append(f"## {markdown.text(heading)}")
        parts += ("\n".join(_lines(path, entry)) for path, entry in worst_first(group))
    return "\n\n".join(parts) + "\n"


def _on_gpu(entry: Entry) -> str:
    where = entry.lies_in.words(entry.hardware.emulated) if entry.lies_in else ""
    return f"{entry.hardware.gpu}. {where}".strip()


def _lines(path: Path, entry: Entry) -> Iterator[str]:
    link = quote(f"../../corpus/{path.relative_to(BUNDLED).as_posix()}")
    yield f"### {markdown.text(entry.title)}\n"
    if entry.note:
        yield f"{markdown.text(entry.note)}\n"
    bisected = [releases_words(*item) for item in (entry.releases or {}).items()]
    facts = {
        "Trigger": listed(entry.signature.named_features) or "any model",
        "Impact": impact_of(entry).words,
        "Versions": "; ".join([f"seen with {versions_words(entry.versions)}", *bisected]),
        **({"GPU only": _on_gpu(entry)} if entry.gpu_only else {}),
        "Expected by": entry.spec or "not audited yet",
    }
    yield from (f"- {label}: {markdown.text(text)}" for label, text in facts.items())
    if entry.upstream or entry.spec:
        yield f"- Upstream: {f'<{entry.upstream}>' if entry.upstream else 'no report found'}"
    yield f"- Reproducer: `seqfuzz repro {entry.id} --bundled`, from [this entry]({link})"
