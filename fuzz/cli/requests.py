"""What `run` is asked for: by its flags, or by the run folder that it repeats or resumes."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

import attrs
import click

from seqfuzz.fuzz.campaign.checkpoint import EarlierRun, Terms, place_of, read_checkpoint, read_run
from seqfuzz.fuzz.campaign.job import Shard
from seqfuzz.fuzz.campaign.journal import read_recording
from seqfuzz.fuzz.campaign.plan import Launch, Request
from seqfuzz.fuzz.campaign.steering.recipes import parse_steering
from seqfuzz.fuzz.cli import options, run_options
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation.inputs import parse_duration
from seqfuzz.fuzz.installation.plugins import add_plugin
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.strategies.text import one_line

_DRAWING = (
    "seed",
    "routes",
    "cases",
    "device",
    "emulate",
    "steer",
    "required",
    "unwanted",
    "pinned",
    "shard",
)


def new(given: options.Given) -> Request:
    if given["repeat"]:
        return _repeated(given)
    shard = Shard() if given["shard"] is None else Shard.parse(given["shard"])
    steer = parse_steering(given["steer"])
    return attrs.evolve(_request_of(given, _launch_of(given)), steer=steer, shard=shard)


def _repeated(given: options.Given) -> Request:
    _refuse(_DRAWING, beside="--repeat")
    recording = read_recording(given["repeat"])
    if not recording.is_whole:
        click.echo(f"That run kept only its first {len(recording.jobs):,} cases.", err=True)
    drawing = recording.drawing
    recorded = {"seed": drawing.seed, "routes": recording.routes, "cases": len(recording.jobs)}
    recorded |= {"device": drawing.device, "emulate": drawing.emulated}
    return attrs.evolve(
        _request_of(given | recorded, _launch_of(given)),
        required=drawing.required,
        unwanted=drawing.unwanted,
        pinned=drawing.pinned,
        repeat=recording,
    )


def resumed(given: options.Given) -> tuple[Request, EarlierRun]:
    """A --duration is the further time. The other flags that are allowed replace the folder's."""
    _refuse((*_DRAWING, "out", "repeat"), beside="--resume")
    folder: Path = given["resume"]
    checkpoint = read_checkpoint(folder)
    terms = checkpoint.terms
    launch = _launch_for(terms, _launch_of(given), folder)
    for path in launch.plugins:
        add_plugin(Path(path))
    earlier = read_run(folder, checkpoint)
    drawing, duration = earlier.drawing, terms.duration
    if given["duration"] is not None:
        duration = checkpoint.tally.seconds + parse_duration(given["duration"])
    defaults = {"timeout": f"{terms.timeout:f}", "memory_limit": terms.memory_limit}
    if terms.place == place_of(folder):
        defaults["corpus"] = _nearest(Path(terms.corpus))
    recorded = {name: value for name, value in defaults.items() if not _was_given(name)}
    recorded |= {"seed": drawing.seed, "device": drawing.device}
    recorded["emulate"] = drawing.emulated
    request = attrs.evolve(
        _request_of(given | recorded, launch),
        routes={r: named for name, named in terms.routes.items() if (r := route_named(name))},
        required=drawing.required,
        unwanted=drawing.unwanted,
        pinned=drawing.pinned,
        duration=duration,
        cases=terms.cases,
        steer=terms.steer,
        shard=terms.shard,
        repeat=read_recording(folder) if terms.repeats else None,
    )
    return request, earlier


def _request_of(given: options.Given, launch: Launch) -> Request:
    # On a cluster, each worker looks the interpreter up for itself.
    python = None if launch.scheduler else launch.python
    request = run_options.request_of(given | {"workers": launch.workers}, python)
    return attrs.evolve(request, launch=launch)


def _launch_of(given: options.Given) -> Launch:
    address = given["scheduler"]
    if address is not None and not re.fullmatch(r"(\w+://)?[^/\s]+:\d+", address):
        raise BadInput(f"--scheduler takes an address such as tcp://10.0.0.5:8786, not {address!r}")
    python = given["python"]
    if python and os.sep in python and not given["scheduler"]:
        python = os.path.abspath(os.path.expanduser(python))
    plugins = tuple(str(path.absolute()) for path in run_options.plugin_paths())
    return Launch(python, plugins, given["scheduler"], given["workers"])


def _launch_for(terms: Terms, given: Launch, folder: Path) -> Launch:
    """A folder that came from elsewhere does not get to name code to run, or a host to call."""
    before = terms.launch
    flags = [
        *([("--python", before.python)] if before.python and not given.python else []),
        *([("--scheduler", before.scheduler)] if before.scheduler and not given.scheduler else []),
        *(("--plugin", path) for path in before.plugins if not given.plugins),
    ]
    if flags and terms.place != place_of(folder):
        shown = one_line(shlex.join(part for flag in flags for part in flag))
        raise BadInput(
            f"{folder} was made elsewhere, so give these again if you trust them: {shown}"
        )
    return Launch(
        given.python or before.python,
        given.plugins or before.plugins,
        given.scheduler or before.scheduler,
        given.workers or before.workers,
    )


def _nearest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _was_given(name: str) -> bool:
    source = click.get_current_context().get_parameter_source(name)
    return source is not click.core.ParameterSource.DEFAULT


def _refuse(names: Iterable[str], beside: str) -> None:
    flags = {option.name: option.opts[0] for option in click.get_current_context().command.params}
    for flag in (flags[name] for name in names if _was_given(name)):
        raise BadInput(f"{beside} takes {flag} from the run folder. Leave {flag} out.")
