"""Acts on a module when a cell first imports it, so that no context pays for one that it does not use."""

from __future__ import annotations

import sys

from . import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Callable, Sequence

    Hook = Callable[[ModuleType], object]

# The modules that libraries.py adapts to cells.
ADAPTED = ("matplotlib.pyplot", "pandas", "PIL.Image", "IPython.display", "plotly.basedatatypes", "asyncio")


def adapt(module: ModuleType) -> None:
    from . import libraries

    libraries.adapt(module)


def watch(hooks: dict[str, Hook]) -> None:
    hooks = {**dict.fromkeys(ADAPTED, adapt), **hooks}
    sys.meta_path.insert(0, Watcher(hooks))
    for name, hook in hooks.items():
        if module := sys.modules.get(name):
            hook(module)


class Watcher:
    """Leaves the finding to the other finders."""

    def __init__(self, hooks: dict[str, Hook]) -> None:
        self.hooks = hooks

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        hook = self.hooks.get(name)
        for finder in sys.meta_path if hook else ():
            spec = finder.find_spec(name, path, target) if finder is not self and hasattr(finder, "find_spec") else None
            if spec and hook:
                follow(spec, hook)
                return spec
        return None


def follow(spec: ModuleSpec, hook: Hook) -> None:
    """Calls a hook once a module has run. Its loader may serve other modules too."""
    loader = spec.loader
    if loader is None:
        return
    execute = loader.exec_module

    def execute_and_hook(module: ModuleType) -> None:
        execute(module)
        if module.__name__ == spec.name:
            hook(module)

    loader.exec_module = execute_and_hook  # type: ignore[method-assign]
