"""The event loop of top-level await. It also runs between cells, so that tasks and servers go on."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
from typing import Any, Coroutine

_loop = asyncio.new_event_loop()


def own_loop() -> asyncio.AbstractEventLoop:
    """Returns the loop, and makes it the current one again, which asyncio.run undoes."""
    global _loop
    if _loop.is_closed():
        _loop = asyncio.new_event_loop()
    asyncio.set_event_loop(_loop)
    return _loop


def adapt() -> None:
    """Lets a cell start a task without awaiting anything, though the loop does not run then."""
    create_task = asyncio.create_task

    @functools.wraps(create_task)
    def create_anywhere(coro: Coroutine[Any, Any, object], **options: Any) -> asyncio.Task[object]:
        return (asyncio._get_running_loop() or own_loop()).create_task(coro, **options)

    asyncio.create_task = create_anywhere  # type: ignore[assignment]
    if asyncio._get_running_loop() is None:
        own_loop()


def run(coroutine: Coroutine[Any, Any, object]) -> object:
    loop = own_loop()
    where = None
    variables = contextvars.Context()

    async def cell() -> object:
        nonlocal where, variables
        try:
            return await coroutine
        except asyncio.CancelledError as error:
            where = error.__traceback__
            raise
        finally:
            variables = contextvars.copy_context()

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
        raise KeyboardInterrupt().with_traceback(where) from None
    finally:
        for variable, value in variables.items():  # a task has only a copy of them
            variable.set(value)


def run_until_readable(descriptor: int) -> None:
    loop = own_loop()
    loop.add_reader(descriptor, loop.stop)
    try:
        loop.run_forever()
    finally:
        loop.remove_reader(descriptor)
