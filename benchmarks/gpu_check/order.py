"""A pytest plugin that runs the long tests last, so that more of the others end in time."""

from typing import Any

import pytest

_LONG = ("campaign", "drawn")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[Any]) -> None:
    items.sort(key=lambda item: [word in item.name for word in _LONG])
