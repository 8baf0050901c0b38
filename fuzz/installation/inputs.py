"""Reading what the user typed."""

import fnmatch
import re
from collections.abc import Iterable

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.entry import Status
from seqfuzz.oracles.stages.stage import CHOOSABLE, Device
from seqfuzz.strategies.data.settings import split_setting
from seqfuzz.strategies.errors import InvalidCase
from seqfuzz.strategies.features import Feature, Features
from seqfuzz.strategies.text import one_line, suggestion

_UNIT_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?"


def parse_duration(text: str) -> float:
    """Return seconds. A bare number is seconds too."""
    spelled = text.strip().lower()
    if re.fullmatch(_NUMBER, spelled):
        spelled += "s"
    part = rf"({_NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(part, spelled) if re.fullmatch(f"(?:{part})+", spelled) else []
    if not parts or any(unit not in _UNIT_SECONDS for _, unit in parts):
        raise BadInput(f"{text!r} is not a duration. Write it like 90s, 10m, 1h or 1h30m.")
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    if seconds <= 0:
        raise BadInput(f"the duration {text!r} must be longer than zero")
    return seconds


def parse_device(text: str) -> Device:
    name = text.strip().upper()
    if name not in CHOOSABLE:
        hint = "Did you mean GPU?" if name.startswith("CUDA") else suggestion(name, CHOOSABLE)
        if re.fullmatch(r"NPU|[GN]PU\.\d+", name):
            hint = f"For OpenVINO's, name it in the route: --routes openvino@{name}"
        raise BadInput(f"there is no device {text!r}. {hint}")
    return Device[name]


def parse_features(text: str) -> Features:
    features = set()
    for given in items(text):
        name = given.upper().replace("-", "_")
        if name not in Feature.__members__:
            raise BadInput(f"there is no feature {given!r}. {suggestion(given, Feature)}")
        features.add(Feature[name])
    return frozenset(features)


def parse_status(text: str) -> Status:
    if (name := text.strip().upper()) not in Status.__members__:
        raise BadInput(f"there is no status {text!r}. {suggestion(text, Status)}")
    return Status[name]


def parse_stages(text: str, blamed: set[str]) -> frozenset[str]:
    """A stage that no entry blames is no mistake, as long as a route has it."""
    stages: set[str] = set()
    for pattern in items(text.lower()):
        known = {stage.lower() for stage in blamed}
        if not fnmatch.filter(known, pattern):
            from seqfuzz.oracles.backends.routes import ROUTES  # Slow, and seldom needed.

            known |= {stage for route in ROUTES.values() for stage in route.blamable}
        if not (matching := fnmatch.filter(known, pattern)):
            hint = one_line(suggestion(pattern, sorted(known)))
            raise BadInput(f"no stage matches {pattern!r}. {hint}")
        stages.update(matching)
    return frozenset(stages)


def items(text: str) -> list[str]:
    return text.replace(",", " ").split()


def parse_settings(texts: Iterable[str]) -> tuple[str, ...]:
    """Sorted. Spaces around the parts do not count, nor the case of the runtime's name."""
    values: dict[str, str] = {}
    for text in texts:
        runtime, _, rest = text.partition(":")
        name, _, value = rest.partition("=")
        key = f"{runtime.strip().lower()}:{name.strip()}"
        try:
            split_setting(f"{key}={value.strip()}" if rest else text)
        except InvalidCase as error:
            raise BadInput(str(error)) from None
        if values.setdefault(key, value.strip()) != value.strip():
            raise BadInput(f"--setting gives {key} two values")
    return tuple(f"{key}={value}" for key, value in sorted(values.items()))
