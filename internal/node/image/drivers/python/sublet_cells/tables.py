"""The data of a pandas DataFrame."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import pandas

from . import MAX_VALUES, channel
from .formats import to_json

if TYPE_CHECKING:
    from .formats import Formats


def formats_of(frame: Any) -> Formats:
    if frame.size > MAX_VALUES:
        channel.note(f"A DataFrame of more than {MAX_VALUES} values has no data; take a part, or write it to a file.")
        return {}
    if len({str(name) for name in frame.columns}) < len(frame.columns):
        channel.note("A DataFrame whose columns share a name has no data.")
        return {}
    # The keys of a groupby or a pivot are in the index.
    keys = [(name, frame.index.get_level_values(i)) for i, name in enumerate(frame.index.names) if name is not None]
    columns = {str(name): [plain(value) for value in column.tolist()] for name, column in [*keys, *frame.items()]}
    return {"data": to_json(columns)}


def plain(value: object) -> object:
    """Returns a value as JSON can hold it."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, (str, int)):
        return value
    if value is None or value is pandas.NaT or value is pandas.NA:
        return None
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):  # of numpy, whose longest floats stay what they are
        converted = value.tolist()
        return str(value) if type(converted) is type(value) else plain(converted)
    return str(value)
