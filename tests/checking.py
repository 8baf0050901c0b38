"""`seqfuzz check` as a user runs it."""

import json

from tests import models
from tests.support import folders, run_script, seqfuzz

VAD = ("--constant", "sr=16000", "--axis", "input.1=576")


def check(folder, model, *arguments):
    """Return the exit code, the JSON summary and what was said."""
    done = seqfuzz("check", model, "--json", "--seed=1", *folders(folder), *arguments, cwd=folder)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout), done.stderr


def with_fault(folder, fault):
    return "--plugin", models.faulty_plugin(folder, fault), "--routes=onnx/faulty"


def reproduced(folder, finding, *flags):
    script = seqfuzz("repro", finding["path"], *flags).stdout
    assert "seqfuzz" not in script.rpartition('"""')[2]
    return script, run_script(folder, script)


def replayed(folder, *flags):
    done = seqfuzz("replay", folder / "corpus", "--json", *flags, cwd=folder)
    [entry] = json.loads(done.stdout)["entries"]
    return entry["result"], entry["reason"]
