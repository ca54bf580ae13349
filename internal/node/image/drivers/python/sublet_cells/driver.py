"""Takes cells, and runs each in the module __main__."""

from __future__ import annotations
import __future__

import _ast
import builtins
import os
import site
import sys

from . import CELL_PREFIX, TYPE_CHECKING, channel, copies, formats, imports

if TYPE_CHECKING:
    from types import CodeType
    from typing import Callable

CO_COROUTINE = 0x80

main = type(sys)("__main__")
# What linecache needs to show the lines of each cell.
sources: dict[str, tuple[int, None, list[str], str]] = {}


def serve() -> None:
    prepare()
    compiler = Compiler()
    while request := channel.receive():
        saved = {name: os.environb.get(name) for name in request.env}
        os.environb.update(request.env)
        run(request, compiler)
        for name, value in saved.items():
            if value is None:
                os.environb.pop(name, None)
            else:
                os.environb[name] = value
        for stream in sys.stdout, sys.stderr:
            attempt(getattr(stream, "flush", str))
        channel.send([("done", "")], last=True)
        # A task that blocks must be as easy to interrupt as the cell that it holds up.
        attempt(lambda: tell("awaiting", "run_until_readable", channel.REQUESTS))


def prepare() -> None:
    """Makes the interpreter look like an interactive one."""
    sys.argv[:] = [""]
    sys.modules["__main__"] = main
    vars(main)["__builtins__"] = builtins
    vars(builtins)["display"] = formats.display
    # The working folder comes after the standard library, so that a token.py there cannot break the driver.
    packages = next((i for i, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
    # Pip may create the user's own folder of packages later.
    own = [site.USER_SITE] if site.ENABLE_USER_SITE and site.USER_SITE and site.USER_SITE not in sys.path else []
    sys.path[packages:packages] = ["", *own]
    os.system = system  # type: ignore[assignment]
    imports.watch({"linecache": lambda linecache: linecache.cache.update(sources)})


def system(command: str) -> int:
    """Takes the place of os.system, which ignores SIGINT while it waits."""
    return os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", command], os.environ), 0)[1]


def tell(name: str, function: str, *arguments: object) -> None:
    """Calls a function of one of the driver's modules, if anything has needed that module yet."""
    if module := sys.modules.get(f"{__package__}.{name}"):
        getattr(module, function)(*arguments)


def run(request: channel.Request, compiler: Compiler) -> None:
    def cell() -> None:
        channel.send([("begun", "")])
        copies.reseed()
        if site.USER_SITE and sys.path_importer_cache.get(site.USER_SITE, True) is None:
            del sys.path_importer_cache[site.USER_SITE]
        tell("libraries", "begin_cell")
        tell("magics", "begin_cell", request.code)
        value = evaluate(compiler.compile(request))
        if value is not None:
            vars(main)["_"] = value
            formats.publish(value, "result")

    modules = len(sys.modules)
    error = attempt(cell)
    if isinstance(error, SystemExit) and not error.code:
        error = None
    if channel.is_forked():  # only the parent takes cells
        os._exit(int(error is not None))
    error_at_end = attempt(lambda: end_cell(isinstance(error, KeyboardInterrupt), len(sys.modules) != modules))
    formats.shown.clear()
    if error is None:
        error = error_at_end
    if error is not None:
        report(error)


def end_cell(interrupted: bool, has_imported: bool) -> None:
    tell("figures", "end_cell", interrupted)
    tell("libraries", "end_cell")
    tell("magics", "end_cell")
    tell("staleness", "report")
    if has_imported:
        from . import staleness

        staleness.watch_new_modules()


def attempt(action: Callable[[], object]) -> BaseException | None:
    """Calls what may be interrupted, and returns its error."""
    try:
        with channel.interrupts:
            action()
    except BaseException as error:
        channel.interrupts.armed = False  # the interrupt may have come while the `with` ended
        return error
    return None


def report(error: BaseException) -> None:
    name = type(error).__name__
    parts = {"name": name, "value": "", "traceback": name}

    def describe() -> None:
        from . import errors

        parts["traceback"] = errors.format_traceback(error)
        parts["value"] = str(error)

    attempt(describe)  # whose failure leaves the name
    channel.send([*parts.items(), ("error", "")])


def evaluate(parts: list[CodeType]) -> object:
    """Runs the parts of a cell, and returns the value of the last."""
    if not any(code.co_flags & CO_COROUTINE for code in parts):
        return [eval(code, vars(main)) for code in parts][-1]

    async def in_one_task() -> object:
        for code in parts:
            value = eval(code, vars(main))
            if code.co_flags & CO_COROUTINE:
                value = await value
        return value

    __import__("asyncio")  # first, since its import adapts it with the next
    from . import awaiting

    return awaiting.run(in_one_task())


def ends_in_semicolon(lines: list[str], last: _ast.stmt) -> bool:
    line = lines[min(last.end_lineno or 1, len(lines)) - 1]
    return line.encode()[last.end_col_offset :].lstrip().startswith(b";")


class Compiler:
    """Remembers what earlier cells have imported from __future__."""

    FUTURE = __future__.annotations.compiler_flag

    def __init__(self) -> None:
        self.flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT

    def compile(self, request: channel.Request) -> list[CodeType]:
        """Returns a cell's statements, and then its last expression if it ends in one."""
        name = f"{CELL_PREFIX}{request.count}>"
        lines = [line + "\n" for line in request.code.split("\n")]
        sources[name] = (len(request.code), None, lines, name)
        if linecache := sys.modules.get("linecache"):
            linecache.cache[name] = sources[name]
        try:
            tree = self.parse(request.code, name)
        except SyntaxError:
            tree = None
        if tree is None:
            from . import magics

            tree = magics.parse(lines, lambda source: self.parse(source, name))
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, _ast.Expr) or ends_in_semicolon(lines, last):
            return [self.build(tree, name, "exec")]
        tree.body.pop()
        return [self.build(tree, name, "exec"), self.build(_ast.Expression(last.value), name, "eval")]

    def parse(self, source: str, name: str) -> _ast.Module:
        tree: _ast.Module = compile(source, name, "exec", self.flags | _ast.PyCF_ONLY_AST, dont_inherit=True)
        return tree

    def build(self, tree: _ast.Module | _ast.Expression, name: str, mode: str) -> CodeType:
        code: CodeType = compile(tree, name, mode, self.flags, dont_inherit=True)
        self.flags |= code.co_flags & self.FUTURE
        return code
