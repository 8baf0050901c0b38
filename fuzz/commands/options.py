"""The flags that commands share, and what they stand for."""

import contextlib
import json
import os
import secrets
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from seqfuzz.fuzz.places import Places
    from seqfuzz.fuzz.plan import Request
    from seqfuzz.oracles.pool import WorkerSettings
    from seqfuzz.oracles.stage import Device

C = TypeVar("C", bound=Callable[..., Any])
Given = dict[str, Any]

DEFAULT_DURATION = "2m"

PATH = click.Path(path_type=Path, readable=False)
_POSITIVE = click.IntRange(min=1)


def together(*options: Callable[[C], C]) -> Callable[[C], C]:
    def apply(command: C) -> C:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


python_option = click.option(
    "--python", metavar="PATH|NAME", help="The workers' interpreter, or environment."
)


def _add_plugins(context: click.Context, _: click.Parameter, paths: tuple[Path, ...]) -> list[str]:
    """Return the routes of those that were named."""
    from seqfuzz.fuzz.plugins import add_installed_plugins, add_plugin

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
supplied_options = together(
    click.option(
        "--model", "models", multiple=True, help="A checked model that has moved, or its factory."
    ),
    pickle_option,
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
corpus_option = click.option(
    "--corpus", type=PATH, metavar="DIR", default="corpus", help="Where findings are kept."
)
bundled_option = click.option(
    "--bundled", is_flag=True, help="Use the corpus that comes with seqfuzz."
)
emulate_option = click.option(
    "--emulate", is_flag=True, help="Use the software GPUs of `seqfuzz env create emulated`."
)
workers_option = click.option(
    "--workers", type=click.IntRange(1, 1024), metavar="N", help="Default: one for each core."
)
limit_options = together(
    click.option(
        "--timeout", metavar="TIME", default="30s", help="When one step counts as a hang [30s]."
    ),
    click.option(
        "--memory-limit", type=_POSITIVE, metavar="MIB", default=4096, help="For one worker [4096]."
    ),
)
campaign_options = together(
    click.option(
        "--duration", metavar="TIME", help="90s, 10m, 1h30m [2m, unless --cases is given]."
    ),
    click.option("--cases", type=_POSITIVE, metavar="N", help="Stop after this many cases."),
    click.option("--device", metavar="CPU|GPU", default="CPU", help="It never falls back [CPU]."),
    emulate_option,
    click.option(
        "--routes", metavar="GLOB,...", multiple=True, help="Which routes [all that are installed]."
    ),
    click.option("--seed", type=int, metavar="N", help="The same seed draws the same cases."),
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


def request_of(given: Given, python: str | None) -> "Request":
    from seqfuzz.fuzz.plan import Request
    from seqfuzz.fuzz.selection import select_routes

    routes = select_routes(",".join(given["routes"] or given["plugins"]), python)
    return Request(routes=routes, **campaign_fields(given, python))


def campaign_fields(given: Given, python: str | None) -> dict[str, Any]:
    """From the campaign options, but for the routes."""
    from seqfuzz.fuzz import inputs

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


def device_of(given: Given) -> "Device":
    from seqfuzz.fuzz.errors import BadInput
    from seqfuzz.fuzz.inputs import parse_device
    from seqfuzz.oracles.stage import Device

    device = parse_device(given["device"])
    if given["emulate"] and device is not Device.GPU:
        raise BadInput("--emulate (EMULATE=1) is for GPUs: add --device GPU (DEVICE=GPU)")
    return device


def new_run_folder(out: Path | None, label: int | str) -> Path:
    from seqfuzz.fuzz.checkpoint import refuse_campaigns_folder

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


def settings_of(given: Given, python: str | None) -> "WorkerSettings":
    import attrs

    from seqfuzz.fuzz.inputs import parse_duration
    from seqfuzz.fuzz.selection import parse_interpreter

    limits = {"timeout": parse_duration(given["timeout"]), "memory_limit": given["memory_limit"]}
    return attrs.evolve(parse_interpreter(python), **limits)


def places_of(given: Given, device: "Device | None" = None) -> "Places":
    """From --python, the limits, --model and --allow-pickle."""
    from seqfuzz.fuzz.places import Places

    places = Places(settings_of(given, given.get("python")), device, given.get("emulate", False))
    return places.with_models(given["models"], given["allow_pickle"])


def workers_of(given: Given) -> int:
    from seqfuzz.fuzz.inputs import parse_device
    from seqfuzz.fuzz.machine import lanes_that_fit

    return int(given["workers"] or lanes_that_fit(parse_device(given.get("device") or "CPU")))


def corpus_of(given: Given) -> Path:
    """From --corpus and --bundled."""
    from seqfuzz.fuzz.errors import BadInput
    from seqfuzz.fuzz.store import BUNDLED

    if given["bundled"] and given["corpus"] != Path("corpus"):
        raise BadInput("--bundled and --corpus each name a corpus. Give one of them.")
    if not given["bundled"] and not given["corpus"].exists():
        raise BadInput(f"{given['corpus']} does not exist. Use --corpus DIR, or --bundled.")
    return BUNDLED if given["bundled"] else Path(given["corpus"])


def print_json(fields: dict[str, Any]) -> None:
    from seqfuzz.fuzz.documents import FORMAT

    click.echo(json.dumps({"format": FORMAT, **fields}))


def print_errors(messages: Iterable[str]) -> None:
    for message in messages:
        click.echo(f"error: {message}", err=True)
