"""The two files in which a run sums itself up."""

from collections.abc import Mapping
from typing import Any

from seqfuzz.fuzz.bookkeeping.counts import Counts
from seqfuzz.fuzz.report.page.content import run_content
from seqfuzz.fuzz.report.page.render import write_page
from seqfuzz.fuzz.store.documents import write_document


def write_summaries(tally: Counts, more: Mapping[str, Any] | None = None) -> None:
    """`more` is further content for the page."""
    write_document(tally.plan.request.out / "run.json", tally.as_json())
    write_page(tally.page, run_content(tally) | dict(more or {}))
