"""Tracebacks that show the cell's code, and nothing of the driver."""

from __future__ import annotations

import traceback

from . import CELL_PREFIX, FOLDER


def format_traceback(error: BaseException) -> str:
    described = traceback.TracebackException.from_exception(error)
    hide_driver(described)
    # What lies above the first cell is the driver's, and the event loop's.
    in_cells = [index for index, frame in enumerate(described.stack) if frame.filename.startswith(CELL_PREFIX)]
    if in_cells:
        del described.stack[: in_cells[0]]
    elif isinstance(error, SyntaxError):
        described.stack.clear()
    return "".join(described.format()).rstrip("\n")


def hide_driver(described: traceback.TracebackException | None) -> None:
    while described is not None:
        for index, frame in enumerate(described.stack):
            if frame.filename.startswith(FOLDER) and frame.filename.endswith("magics.py") and frame.name == "run":
                del described.stack[index:]  # how a shell command is waited for
        described.stack[:] = [frame for frame in described.stack if not frame.filename.startswith(FOLDER)]
        for member in getattr(described, "exceptions", None) or ():
            hide_driver(member)
        described = described.__cause__ or described.__context__
