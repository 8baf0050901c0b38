"""Runtimes run a built model, behind one small session interface.

A session has `infer(feeds)`. If the model holds its own state, the session also has `query()`,
`set(name, value)`, `reset(name)` and `reset_all()`; otherwise `Carried` adds them.

seqfuzz never calls a session. It pastes its text into programs, so a file here keeps to Python
3.8, and imports its runtime under TYPE_CHECKING, from where the import is pasted too. In pasted
code, a failed `assert` is a harness fault, NotImplementedError says that the model is beyond a
documented limit, and RuntimeError is a finding.
"""
