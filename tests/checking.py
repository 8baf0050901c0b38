"""`seqfuzz check` as a user runs it."""

import json

import attrs
import numpy as np

from seqfuzz.fuzz.check.interface.hints import FLAGS, read_hints
from seqfuzz.fuzz.check.preparation import make_check_plan
from seqfuzz.fuzz.check.request import CheckRequest
from seqfuzz.fuzz.installation.model_files import find_source
from seqfuzz.oracles.user_model.hosts import Hosts
from seqfuzz.oracles.user_model.noisy_models import Twins
from seqfuzz.oracles.user_model.routes import routes_for
from seqfuzz.strategies.user_model.drawing import first_case
from tests import models
from tests.support import folders, run_script, seqfuzz

VAD = ("--constant", "sr=16000", "--axis", "input.1=576")


def check(folder, model, *arguments):
    """Return the exit code, the JSON summary and what was said."""
    done = seqfuzz("check", model, "--json", "--seed=1", *folders(folder), *arguments, cwd=folder)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout), done.stderr


def needs(summary):
    """Each finding's id, by its node and what its title says that it needs."""
    titled = ((f, f["title"].partition(", with ")[2]) for f in summary["findings"])
    return {(finding["node"], needed): finding["id"] for finding, needed in titled}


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


def assert_noise_gets_in(model, **flags):
    """The twin varies by about rounding. Return whether there is a float64 run too."""
    hints = read_hints({**dict.fromkeys(FLAGS, ()), **flags}, None, None)
    request = CheckRequest(
        source=find_source(str(model)), hints=hints, seed=0, corpus=None, out=None
    )
    primary_only = attrs.evolve(request, routes=next(iter(routes_for(request.source.format))))
    with Hosts(request.settings) as hosts:
        primary = (plan := make_check_plan(primary_only, hosts)).primary
        case = first_case(plan.blank, {})
        twins = Twins(hosts, primary.loading, primary)
        runs = [
            primary.play(case).results,
            twins.noisy_run(case),
            twins.noisy_run(case),
        ]
        plain = twins.plain_runs(case)
    exact, first, second = (np.concatenate([*run[-1].values()], axis=None) for run in runs)
    assert not twins.problem and 1e-7 < abs(first - second).max() < 1e-4
    assert abs(first - exact).max() < 1e-4
    return plain and all(values.dtype == np.float64 for values in plain[1][-1].values())


def make(folder, code):
    """Run code that writes a model, in a process of its own."""
    (folder / "nets.py").write_text(models.FACTORIES)
    (folder / "keras_nets.py").write_text(models.KERAS_FACTORIES)
    quiet = 'import os; os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"\n'
    done = run_script(folder, quiet + code)
    assert done.returncode == 0, done.stderr


def agreeing(summary):
    return {route for route, counts in summary["routes"].items() if counts["agree"]}
