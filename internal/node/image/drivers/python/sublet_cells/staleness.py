"""Says when a module of the user's own has changed since it was imported, since cells still get its old code."""

from __future__ import annotations

import os
import sys

from . import FOLDER, channel

# The file of each such module, its time of change, and the spec of its import, which a reload replaces.
watched: dict[str, tuple[str, int, object]] = {}
seen: set[str] = set()


def changed_at(file: str) -> int:
    try:
        return os.stat(file).st_mtime_ns
    except OSError:
        return 0


def watch_new_modules() -> None:
    for name in sys.modules.keys() - seen:
        seen.add(name)
        spec = spec_of(name)
        file = getattr(spec, "origin", None) or ""
        is_installed = "-packages/" in file or file.startswith((os.path.dirname(os.__file__), FOLDER))
        if file.endswith(".py") and not is_installed:
            watched[name] = (file, changed_at(file), spec)


def spec_of(name: str) -> object:
    module = sys.modules.get(name)
    # A lazy module would load at any attribute.
    return vars(module).get("__spec__") if type(module) is type(sys) else None


def report() -> None:
    for name, (file, known, spec) in list(watched.items()):
        watched[name] = (file, changed_at(file), spec_of(name))
        if watched[name][1] != known and spec is spec_of(name):
            channel.note(f"{file} has changed since it was imported; importlib.reload({name}) loads the new code.")
