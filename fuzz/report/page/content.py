"""What the page says of a run or of a corpus, as JSON values."""

import collections
import datetime
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from seqfuzz.fuzz.bookkeeping.counts import Counts
from seqfuzz.fuzz.bookkeeping.coverage import Coverage
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.report.listing import counts_words, impact_words, worst_first
from seqfuzz.fuzz.report.page.finding import finding_content
from seqfuzz.fuzz.store.corpus import Corpus
from seqfuzz.fuzz.store.entry import Entry, Kind, Status
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.strategies.features import TOPICS, ordered
from seqfuzz.strategies.rules.table import closure
from seqfuzz.strategies.text import clock, counted, one_line, versions_words

_OTHER_SILENT = (Kind.INCONSISTENT, Kind.SHAPE, Kind.DTYPE, Kind.NAMES, Kind.ACCEPTED)


def run_content(tally: Counts) -> dict[str, Any]:
    request, found = tally.plan.request, tally.found
    ending = "Interrupted after" if tally.interrupted else "Ran for"
    notices = [f"Harness fault: {fault}" for fault in tally.faults] + tally.remarks
    if tally.unconfirmed:
        notices.append(f"{counted(len(tally.unconfirmed), 'failure')} could not be confirmed.")
    ignored = sum(finding.entry.status is Status.IGNORED for finding in found)
    return {
        "title": one_line(tally.title),
        "subtitle": f"{ending} {clock(tally.seconds)} on {tally.where}, seed {request.seed}",
        "versions": _versions_words(tally.packages.values()),
        "figures": [
            [tally.now.new, "new findings"],
            [tally.now.known, "known ones" + (f", {ignored} ignored" if ignored else "")],
            [tally.cases, "cases"],
            [sum(tally.judged(route) > 0 for route in tally.verdicts), "routes"],
            [round(tally.cpu_seconds), "CPU seconds"],
        ],
        "notices": list(map(one_line, notices)),
        "grid": _grid_content(tally.verdicts, tally.coverage, "case"),
        "kernels": [[route, sorted(names)] for route, names in tally.kernels.items()],
        "timeline": {
            "dates": False,
            "moments": [attrs.asdict(moment) for moment in (*tally.timeline, tally.now)],
        },
        "findings": _found_content(found),
    }


def _found_content(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    found = {finding.path: finding for finding in findings}
    return [
        finding_content(path, entry, found[path].routes)
        | {"hits": found[path].hits, "isNew": found[path].new}
        for path, entry in worst_first({path: finding.entry for path, finding in found.items()})
    ]


def corpus_content(corpus: Corpus) -> dict[str, Any]:
    entries = list(corpus.entries.values())
    coverage = Coverage()
    for entry in entries:
        features = entry.case_features | closure(entry.features)
        for route, verdict in (entry.routes | {entry.route: entry.failure.verdict}).items():
            coverage.count(route, verdict, features)
    present = {route for route, _ in coverage.tried}
    routes = [*(name for name in ROUTES if name in present), *sorted(present - ROUTES.keys())]
    alive = collections.Counter(e.kind for e in entries if e.status in (Status.NEW, Status.OPEN))
    return {
        "title": "seqfuzz corpus",
        "subtitle": f"{counts_words(entries)}. {impact_words(entries)}. The figures count both.",
        "versions": _versions_words(e.versions for e in entries if e.status is not Status.FIXED),
        "figures": [
            [alive[Kind.VALUES], "wrong values"],
            [sum(alive[kind] for kind in _OTHER_SILENT), "other silent faults"],
            [alive[Kind.CRASH] + alive[Kind.HANG], "crashes and hangs"],
            [alive[Kind.ERROR], "errors"],
        ],
        "notices": [f"Unreadable: {message}" for message in corpus.damaged],
        "grid": _grid_content(routes, coverage, "stored case"),
        "timeline": {"dates": True, "moments": _arrivals(entries)},
        "findings": [finding_content(path, e, ()) for path, e in worst_first(corpus.entries)],
    }


def _grid_content(routes: Iterable[str], coverage: Coverage, unit: str) -> dict[str, Any]:
    tried, failed = coverage.tried, coverage.failed
    features = ordered(feature for _, feature in tried)
    rows = [
        [one_line(route), [[tried[route, f], failed[route, f]] for f in features]]
        for route in routes
    ]
    topics = [
        [topic, some]
        for topic, all_of in TOPICS.items()
        if (some := [f for f in all_of if f in features])
    ]
    return {"features": features, "topics": topics, "rows": rows, "unit": unit}


def _versions_words(versions: Iterable[Mapping[str, str]]) -> str:
    seen: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for package, version in (item for each in versions for item in each.items()):
        seen[package][version] = None
    return one_line(
        versions_words({package: " and ".join(all_of) for package, all_of in seen.items()})
    )


def _arrivals(entries: list[Entry]) -> list[dict[str, float]]:
    """The number of entries, each time that one was found."""
    dates = (datetime.datetime.fromisoformat(entry.found) for entry in entries if entry.found)
    epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
    times = sorted(
        (d.replace(tzinfo=d.tzinfo or datetime.UTC) - epoch).total_seconds() for d in dates
    )
    undated = len(entries) - len(times)
    return [{"seconds": at, "new": undated + count} for count, at in enumerate(times, 1)]
