"""Shows matplotlib's figures, whichever backend a cell has chosen."""

from __future__ import annotations

import io
import sys
from typing import TYPE_CHECKING, Any

from matplotlib.text import Text

from . import channel, charts, formats

if TYPE_CHECKING:
    from .formats import Formats

# The hashes of the pictures that this cell has shown.
shown: set[int] = set()


def formats_of(figure: Any, unless_shown: bool = False) -> Formats:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight", dpi="figure")
    png = picture.getvalue()
    if unless_shown and hash(png) in shown:
        return {}
    shown.add(hash(png))
    result: Formats = {"text": repr(figure), "png": png}
    if channel.current and channel.current.masks:
        result["drawn"] = "\n".join(text.get_text() for text in figure.findobj(Text))
    try:
        result["chart"] = formats.to_json(charts.describe(figure))
    except charts.TooLarge:
        channel.note("A figure has too many points for a chart.")
    except Exception as error:  # the picture matters more
        channel.note(f"A figure has no chart, since describing it raised {type(error).__name__}.")
    return {name: content for name, content in result.items() if content}


def show_open(*_: object, unless_shown: bool = False, **__: object) -> None:
    """Shows and closes the figures that are open."""
    pyplot = sys.modules["matplotlib.pyplot"]
    try:
        for number in pyplot.get_fignums():
            figure = pyplot.figure(number)
            has_content = len(figure.get_children()) > 1  # its background is one
            if has_content and (result := formats_of(figure, unless_shown)):
                formats.send(result, "display")
    finally:
        pyplot.close("all")


def end_cell(draw: bool) -> None:
    try:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot and draw:
            show_open(unless_shown=True)
        elif pyplot:
            pyplot.close("all")
    finally:
        shown.clear()
