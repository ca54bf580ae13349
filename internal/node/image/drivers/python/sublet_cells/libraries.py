"""Adapts libraries to cells, where they would open a window or suit a terminal."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from . import CELL_PREFIX, channel, formats

# A cell that converts a folder of images does not want to see them all.
MAX_SAVED_SHOWN = 4
saved: list[formats.Formats] = []
# A secret that pandas shortens is masked only if enough of its start is left.
COLUMN_WIDTH_WITH_SECRETS = 256
# Whether pandas is loaded, and has its usual width.
pandas_shortens = False


def adapt(module: Any) -> None:
    if module.__name__ == "matplotlib.pyplot":
        adapt_pyplot(module)
    elif module.__name__ == "pandas":
        adapt_pandas(module)
    elif module.__name__ == "PIL.Image":
        adapt_pillow(module)
    elif module.__name__ == "IPython.display":
        module.display = formats.display
        module.clear_output = lambda wait=False: None
    elif module.__name__ == "plotly.basedatatypes":
        module.BaseFigure.show = show
    elif module.__name__ == "asyncio":
        from . import awaiting

        awaiting.adapt()


def begin_cell() -> None:
    saved.clear()
    keep_secrets_whole()


def end_cell() -> None:
    for image in saved:
        formats.send_unless_shown(image)


def show(value: object, *_: object, **__: object) -> None:
    formats.display(value)


def adapt_pyplot(pyplot: Any) -> None:
    from . import charts, figures

    pyplot.show = figures.show_open
    pyplot.Figure.show = show
    charts.record_boxes()


def adapt_pandas(pandas: Any) -> None:
    global pandas_shortens
    # It would leave out the columns that do not fit in a terminal of 80.
    pandas.set_option("display.max_columns", 40)
    pandas.set_option("display.width", 200)
    pandas_shortens = True
    keep_secrets_whole()


def keep_secrets_whole() -> None:
    global pandas_shortens
    if pandas_shortens and channel.current and channel.current.masks:
        sys.modules["pandas"].set_option("display.max_colwidth", COLUMN_WIDTH_WITH_SECRETS)
        pandas_shortens = False


def adapt_pillow(module: Any) -> None:
    save = module.Image.save

    @functools.wraps(save)
    def save_and_show(image: Any, fp: object, *arguments: object, **options: object) -> None:
        save(image, fp, *arguments, **options)
        # Libraries, such as matplotlib, save through Pillow too.
        by_cell = sys._getframe(1).f_code.co_filename.startswith(CELL_PREFIX)
        if by_cell and isinstance(fp, (str, os.PathLike)) and len(saved) < MAX_SAVED_SHOWN:
            saved.append(formats.formats_of(image))

    module.Image.save = save_and_show
    module.Image.show = show
