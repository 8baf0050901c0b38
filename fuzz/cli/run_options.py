"""The flags of the commands that run models, and what they stand for."""

import contextlib
import os
import secrets
import time
from pathlib import Path
from typing import Any

import attrs
import click

from seqfuzz.fuzz.campaign.checkpoint import refuse_campaigns_folder
from seqfuzz.fuzz.campaign.plan import Request
from seqfuzz.fuzz.cli.options import PATH, Given, corpus_option, json_option, together
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation import inputs
from seqfuzz.fuzz.installation.inputs import parse_device, parse_duration
from seqfuzz.fuzz.installation.machine import lanes_that_fit
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.installation.plugins import add_installed_plugins, add_plugin
from seqfuzz.fuzz.installation.selection import parse_interpreter, select_routes
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.stage import Device

DEFAULT_DURATION = "2m"
_POSITIVE = click.IntRange(min=1)
python_option = click.option(
    "--python",
    metavar="PATH|NAME",
    help="The workers' interpreter or environment. It needs numpy and a runtime, but not seqfuzz.",
)


def _add_plugins(context: click.Context, _: click.Parameter, paths: tuple[Path, ...]) -> list[str]:
    """Return the routes of those that were named."""
    add_installed_plugins()
    context.meta["plugin_paths"] = paths
    return [add_plugin(path).name for path in paths]


def plugin_paths() -> tuple[Path, ...]:
    return tuple(click.get_current_context().meta["plugin_paths"])


plugin_option = click.option(
    "--plugin",
    "plugins",
    type=PATH,
    metavar="FILE",
    multiple=True,
    callback=_add_plugins,
    help="A runtime of your own.",
)
pickle_option = click.option(
    "--allow-pickle", is_flag=True, help="Let a model's file run the pickled code in it."
)
user_model_options = together(
    click.option(
        "--model", "models", multiple=True, help="A checked model that has moved, or its factory."
    ),
    pickle_option,
)
emulate_option = click.option(
    "--emulate", is_flag=True, help="Use the software GPUs of `seqfuzz env create emulated`."
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="[one for each core and 2 GiB of memory; with a GPU 4 GiB, and as much on the card]",
)
limit_options = together(
    click.option(
        "--timeout",
        metavar="TIME",
        default="30s",
        help="When one step counts as a hang; a converter gets up to 20 times as long, and an "
        "emulated GPU 6 times [30s].",
    ),
    click.option(
        "--memory-limit",
        type=_POSITIVE,
        metavar="MIB",
        default=4096,
        help="For one worker's resident memory [4096].",
    ),
)
setting_option = click.option(
    "--setting",
    "pinned",
    metavar="RUNTIME:NAME=VALUE",
    multiple=True,
    help="For every case. For openvino it is a property. For onnxruntime it is an attribute of "
    "SessionOptions, a configuration entry if it has a dot, or else an option of the provider.",
)
campaign_options = together(
    click.option(
        "--duration", metavar="TIME", help="90, 90s, 10m, 1h30m [2m, unless --cases is given]."
    ),
    click.option("--cases", type=_POSITIVE, metavar="N", help="Stop after this many cases."),
    click.option("--device", metavar="CPU|GPU", default="CPU", help="It never falls back [CPU]."),
    emulate_option,
    click.option(
        "--routes",
        metavar="GLOB,...",
        multiple=True,
        help="`*` matches across `/`. One that is named in full must run [all that are installed].",
    ),
    click.option(
        "--seed",
        type=int,
        metavar="N",
        help="With the same corpus, it draws the same cases [random].",
    ),
    workers_option,
    click.option(
        "--with", "required", metavar="FEATURE,...", multiple=True, help="Every case has these."
    ),
    click.option(
        "--without", "unwanted", metavar="FEATURE,...", multiple=True, help="No case has these."
    ),
    corpus_option,
    click.option("--out", type=PATH, metavar="DIR", help="The run folder [runs/<time>-<seed>]."),
    limit_options,
    plugin_option,
    json_option,
)


def request_of(given: Given, python: str | None) -> Request:

    routes = select_routes(",".join(given["routes"] or given["plugins"]), python)
    pinned = inputs.parse_settings(given["pinned"])
    return Request(routes=routes, pinned=pinned, **campaign_fields(given, python))


def campaign_fields(given: Given, python: str | None) -> dict[str, Any]:
    """From the campaign options, but for the routes."""
    seed = secrets.randbelow(10**6) if given["seed"] is None else given["seed"]
    duration = given["duration"]
    if duration is None and given["cases"] is None:
        duration = DEFAULT_DURATION
    return {
        "duration": None if duration is None else inputs.parse_duration(duration),
        "cases": given["cases"],
        "device": device_of(given),
        "emulated": given["emulate"],
        "seed": seed,
        "workers": workers_of(given),
        "required": inputs.parse_features(",".join(given["required"])),
        "unwanted": inputs.parse_features(",".join(given["unwanted"])),
        "settings": settings_of(given, python),
        "corpus": given["corpus"],
        "out": given.get("resume") or new_run_folder(given["out"], seed),
    }


def device_of(given: Given) -> Device:

    device = parse_device(given["device"])
    if given["emulate"] and device is not Device.GPU:
        raise BadInput("--emulate (EMULATE=1) is for GPUs: add --device GPU (DEVICE=GPU)")
    return device


def new_run_folder(out: Path | None, label: int | str) -> Path:

    if out is None:
        return _claim_run_folder(label)
    refuse_campaigns_folder(out)
    return out


def _claim_run_folder(label: int | str) -> Path:
    """Two campaigns may start in the same second, with the same seed."""
    folder = Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{label}")
    try:
        folder.mkdir(parents=True)
    except OSError:  # If it is not taken but cannot be made, the campaign will say why.
        return folder.with_name(f"{folder.name}-{os.getpid()}")

    @click.get_current_context().call_on_close
    def remove_if_unused() -> None:
        with contextlib.suppress(OSError):
            os.removedirs(folder)

    return folder


def settings_of(given: Given, python: str | None) -> WorkerSettings:

    limits = {"timeout": parse_duration(given["timeout"]), "memory_limit": given["memory_limit"]}
    return attrs.evolve(parse_interpreter(python), **limits)


def places_of(given: Given, device: Device | None = None) -> Places:
    """From --python, the limits, --model and --allow-pickle."""
    places = Places(settings_of(given, given.get("python")), device, given.get("emulate", False))
    return places.with_models(given["models"], given["allow_pickle"])


def workers_of(given: Given) -> int:

    return int(given["workers"] or lanes_that_fit(parse_device(given.get("device") or "CPU")))
