"""A user's own settings for a runtime."""

import re

from seqfuzz.strategies.errors import InvalidCase
from seqfuzz.strategies.text import clipped

RUNTIMES = ("openvino", "onnxruntime")
# They go into programs, and may come from a stranger's entry. So none can be a path elsewhere.
_SETTING = re.compile(
    rf"({'|'.join(RUNTIMES)}):(\w[\w.]{{0,99}})=([\w-][\w.,:+-]{{0,99}})", re.ASCII
)


def split_setting(setting: str) -> tuple[str, ...]:
    """Its runtime, name and value."""
    if (parts := _SETTING.fullmatch(setting)) is None:
        forms = " or ".join(f"{runtime}:NAME=VALUE" for runtime in RUNTIMES)
        raise InvalidCase(
            f"the setting {clipped(setting, 60)!r} must be {forms}, without spaces or slashes"
        )
    return parts.groups()


def settings_for(runtime: str, settings: tuple[str, ...]) -> dict[str, str]:
    return {name: value for owner, name, value in map(split_setting, settings) if owner == runtime}
