"""What the page says of a check."""

from pathlib import Path
from typing import Any

import attrs

from seqfuzz.fuzz.check.tally import CheckTally
from seqfuzz.fuzz.page.content import found_content, grid_content
from seqfuzz.fuzz.text import clock, one_line


def check_content(tally: CheckTally) -> dict[str, Any]:
    plan, request, now = tally.plan, tally.plan.request, tally.now
    ending = "Interrupted after" if tally.interrupted else "Ran for"
    notices = [f"Harness fault: {fault}" for fault in tally.faults]
    notices += [f"Left out {route}: {reason}" for route, reason in plan.left_out.items()]
    return {
        "title": one_line(f"seqfuzz check of {Path(request.source.path).name}"),
        "subtitle": f"{ending} {clock(tally.seconds)} on {request.device}, seed {request.seed}",
        "figures": [
            [now.new, "new findings"],
            [now.known, "known ones"],
            [tally.cases, "cases"],
            [len(tally.verdicts), "routes"],
            [round(tally.cpu_seconds), "CPU seconds"],
        ],
        "notices": [*map(one_line, notices), *tally.notices],
        "grid": grid_content(tally.verdicts, tally.coverage, "case"),
        "timeline": {"dates": False, "moments": [attrs.asdict(m) for m in (*tally.timeline, now)]},
        "findings": found_content(tally.findings.values()),
    }
