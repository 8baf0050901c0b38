"""The two files in which a run sums itself up."""

from seqfuzz.fuzz.counts import Counts
from seqfuzz.fuzz.documents import write_document
from seqfuzz.fuzz.page.content import run_content
from seqfuzz.fuzz.page.render import write_page


def write_summaries(tally: Counts) -> None:
    write_document(tally.plan.request.out / "run.json", tally.as_json())
    write_page(tally.page, run_content(tally))
