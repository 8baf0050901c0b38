"""How much seqfuzz finds, and how soon: `make bench-power`.

A trial is one campaign with one worker, on the route that holds the fault. Its time is the CPU time
of all processes up to the first failing case, with imports and with shrinking other bugs.

Planted faults are patches to a real runtime. They start from the shipped corpus, have 60 CPU
seconds, and are found by an entry whose case passes without the patch. Those inside a known bug's
trigger are found by a new entry on whose case the patch changes the result. Real faults are corpus
entries. They start from an empty corpus, have 120 CPU seconds (600 in deployed caches), and are
found by an entry with their symptom and features, or their diagnosis.

The grid is fixed cases such as a runtime's own tests have, under the same oracle.
"""

from seqfuzz.fuzz.cli.main import use_one_thread

use_one_thread()
