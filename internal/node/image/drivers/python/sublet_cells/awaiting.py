"""The event loop of top-level await. It also runs between cells, so that tasks and servers go on."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any, Coroutine

loop = asyncio.new_event_loop()


def run(coroutine: Coroutine[Any, Any, object]) -> object:
    global loop
    if loop.is_closed():
        loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    where = None

    async def cell() -> object:
        nonlocal where
        try:
            return await coroutine
        except asyncio.CancelledError as error:
            where = error.__traceback__
            raise

    task = loop.create_task(cell())
    try:
        return loop.run_until_complete(task)
    except KeyboardInterrupt:
        if task.done():
            raise
    # The interrupt has come while the cell waited, and must end it too.
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        loop.run_until_complete(task)
    raise KeyboardInterrupt().with_traceback(where)


def run_until_readable(descriptor: int) -> None:
    if loop.is_closed():
        return
    loop.add_reader(descriptor, loop.stop)
    with contextlib.suppress(SystemExit, KeyboardInterrupt):  # of a task, which ends only that
        loop.run_forever()
    loop.remove_reader(descriptor)
