"""The two files in which a run sums itself up."""

from seqfuzz.fuzz.bookkeeping.counts import Counts
from seqfuzz.fuzz.report.page.content import run_content
from seqfuzz.fuzz.report.page.render import write_page
from seqfuzz.fuzz.store.documents import write_document


def write_summaries(tally: Counts) -> None:
    write_document(tally.plan.request.out / "run.json", tally.as_json())
    write_page(tally.page, run_content(tally))
