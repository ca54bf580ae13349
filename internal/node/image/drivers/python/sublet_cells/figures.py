"""Shows matplotlib's figures, whichever backend a cell has chosen."""

from __future__ import annotations

import contextlib
import functools
import io
import sys
from typing import TYPE_CHECKING, Any

from matplotlib.text import Text

from . import channel, charts, formats

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .formats import Formats


@contextlib.contextmanager
def words_drawn() -> Iterator[list[str]]:
    """Collects texts as they are drawn, since a search of a figure misses some, such as those of a table."""
    words: list[str] = []
    draw = Text.draw

    @functools.wraps(draw)
    def collect(text: Any, *arguments: object, **options: object) -> object:
        words.append(text.get_text())
        return draw(text, *arguments, **options)

    Text.draw = collect
    try:
        yield words
    finally:
        Text.draw = draw


def formats_of(figure: Any) -> Formats:
    picture = io.BytesIO()
    with words_drawn() as words:
        figure.savefig(picture, format="png", bbox_inches="tight", dpi="figure")
    result: Formats = {"text": repr(figure), "png": picture.getvalue()}
    if channel.current and channel.current.masks:
        result["drawn"] = "\n".join(words)
    try:
        result["chart"] = formats.to_json(charts.describe(figure))
    except charts.TooLarge:
        channel.note("A figure has too many points for a chart.")
    except Exception as error:  # the picture matters more
        channel.note(f"A figure has no chart, since describing it raised {type(error).__name__}.")
    return {name: content for name, content in result.items() if content}


def show_open(*_: object, **__: object) -> None:
    """Shows and closes the figures that are open."""
    pyplot = sys.modules["matplotlib.pyplot"]
    try:
        for number in pyplot.get_fignums():
            figure = pyplot.figure(number)
            if len(figure.get_children()) > 1:  # its background is one
                formats.send_unless_shown(formats_of(figure))
    finally:
        pyplot.close("all")


def end_cell(interrupted: bool) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot and interrupted:
        pyplot.close("all")
    elif pyplot:
        show_open()
