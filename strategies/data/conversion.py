"""A case to plain data and back, for users of the Python API."""

from collections.abc import Mapping
from typing import Any

from seqfuzz.strategies.arguments import checked
from seqfuzz.strategies.data import codec
from seqfuzz.strategies.data.case import Case, map_values
from seqfuzz.strategies.data.decoding import DecodeError, decode
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.data.validate import validate
from seqfuzz.strategies.errors import InvalidCase
from seqfuzz.strategies.features import ordered


def case_data(case: Case) -> dict[str, Any]:
    """The case as in a corpus entry, with numpy arrays, and with its features."""
    case = usable(case)
    return {**codec.as_plain(case), "features": [f.value for f in ordered(features_of(case))]}


def case_from_data(data: Mapping[str, Any]) -> Case:
    """The reverse of `case_data`. Arrays may be lists, and are rounded to the model's type."""
    fields = {
        key: v for key, v in checked(data, Mapping[str, Any], "data").items() if key != "features"
    }
    try:
        case = decode(codec.as_plain(fields), Case, {})
    except DecodeError as error:
        raise InvalidCase(str(error)) from None
    case = map_values(case, lambda _, values: case.model.dtype.round(values))
    validate(case)
    return case


def usable(case: Case) -> Case:
    """A user's case, checked. One that was built by hand may have names for enums, and lists."""
    return case_from_data(codec.as_plain(checked(case, Case, "case")))
