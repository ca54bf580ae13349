"""The lines that start with ! or %. The usual ones need no IPython, and the others are passed to it."""

from __future__ import annotations

import ast
import builtins
import importlib
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import textwrap
from types import SimpleNamespace
from typing import Any, Callable

from . import channel, formats

LINE = re.compile(r"(?P<before>\s*(?P<target>[\w.\[\], ]+=\s*)?)(?P<escape>!|%(?=[A-Za-z]))(?P<rest>.*)", re.DOTALL)
BARE_PIP = re.compile(r"^(\s*)(?=pip3? (?:install|uninstall|list|show)\b)pip3?")
HELP = re.compile(r"^(\s*)([\w.]+)\?\??\s*$")
CELL = re.compile(r"\s*%%(\w+)(.*)\n((?s:.*))")
FIELD = re.compile(r"\{\{|\}\}|(?<!\$)\{(?P<expression>[^{}]+)\}|\$(?P<name>[A-Za-z_]\w*)")

vars(builtins)["_magics"] = sys.modules[__name__]

# IPython's shell, once a magic has needed it, and the errors that it would have printed.
shell: Any = None
caught: list[BaseException] = []


class UsageError(Exception):
    """A magic cannot be run."""

    __module__ = "builtins"


def parse(lines: list[str], parse_python: Callable[[str], ast.Module]) -> ast.Module:
    """Parses a cell that is not plain Python.

    It rewrites only the lines at which Python's parser stops, so a string or a formula that looks like a magic stays.
    """
    source = textwrap.dedent("".join(lines)) if lines[0][:1] in " \t\n" else "".join(lines)
    if whole := CELL.match(source):
        return parse_python(f"_magics.cell_magic{(whole[1], whole[2].strip(), whole[3])!r}")
    lines = source.split("\n")
    while True:
        try:
            return parse_python("\n".join(lines))
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            stopped_at = lines[index]
            lines[index] = HELP.sub(r"\1help(\2)", BARE_PIP.sub(r"\1%pip", stopped_at))
            if lines[index] != stopped_at:
                continue
            if not LINE.match(stopped_at):
                raise
        last = index
        while lines[last].endswith("\\") and last + 1 < len(lines):
            last += 1
        joined = " ".join(line.rstrip("\\") for line in lines[index:last]) + lines[last]
        lines[index : last + 1] = [LINE.sub(as_call, joined, count=1)] + [""] * (last - index)


def as_call(magic: re.Match[str]) -> str:
    function = "line_magic" if magic["escape"] == "%" else "output_of" if magic["target"] else "system"
    return f"{magic['before']}_magics.{function}({magic['rest']!r})"


def expand(command: str) -> str:
    """Puts the values of {expression} and $name in a command. If any fails, the braces were meant for the shell."""
    caller = sys._getframe(2)

    def value_of(field: re.Match[str]) -> str:
        if field["expression"]:
            return str(eval(field["expression"], caller.f_globals, dict(caller.f_locals)))
        if not field["name"]:
            return field[0][0]
        variables = {**caller.f_globals, **caller.f_locals}
        is_quoted = command.count("'", 0, field.start()) % 2 == 1
        return field[0] if is_quoted else str(variables.get(field["name"], field[0]))

    try:
        return FIELD.sub(value_of, command)
    except Exception:
        return command


def run(command: str, stdout: int | None = None) -> str:
    sys.stdout.flush()
    ended = subprocess.run(command, shell=True, executable=shutil.which("bash"), stdout=stdout, errors="replace")
    vars(sys.modules["__main__"])["_exit_code"] = ended.returncode
    if ended.returncode:
        channel.note(f"A shell command of the cell exited with code {ended.returncode}.")
    # It may have installed packages.
    importlib.invalidate_caches()
    if site.ENABLE_USER_SITE and site.USER_SITE:
        site.addsitedir(site.USER_SITE)
    return ended.stdout


def system(command: str) -> None:
    run(expand(command))


def output_of(command: str) -> list[str]:
    return run(expand(command), subprocess.PIPE).splitlines()


def line_magic(line: str) -> object:
    name, _, arguments = line.strip().partition(" ")
    if name == "pip":
        # A version such as pandas>=2 is no redirection here.
        words = shlex.split(expand(arguments), comments=True)
        run(shlex.join([sys.executable, "-m", "pip", "--disable-pip-version-check", *words]))
    elif name == "cd":
        os.chdir(os.path.expanduser(" ".join(shlex.split(expand(arguments))) or "~"))
        print(os.getcwd())
    elif name != "matplotlib":  # figures are always shown
        return checked(ipython().run_line_magic(name, arguments, 2))
    return None


def cell_magic(name: str, line: str, cell: str) -> object:
    return checked(ipython().run_cell_magic(name, line, cell))


def checked(value: object) -> object:
    if caught:
        raise caught.pop()
    return value


def begin_cell(code: str) -> None:
    """Extensions such as autoreload act around each cell."""
    if shell is not None:
        shell.events.trigger("pre_execute")
        shell.events.trigger("pre_run_cell", SimpleNamespace(raw_cell=code, transformed_cell=code, silent=False))


def end_cell() -> None:
    if shell is not None:
        shell.events.trigger("post_execute")


def ipython() -> Any:
    global shell
    caught.clear()
    if shell is not None:
        return shell
    try:
        from IPython.core.displaypub import DisplayPublisher
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config
    except ImportError:
        needs = "this magic needs IPython, which `%pip install ipython` installs"
        raise UsageError(f"{needs}; without it there are !command, %pip, %cd and %matplotlib") from None

    def catch(*_: object, **__: object) -> None:
        caught[:] = [error for error in sys.exc_info()[1:2] if error is not None]

    class Publisher(DisplayPublisher):  # type: ignore[misc]
        def publish(self, data: object, *_: object, **__: object) -> None:
            formats.display(data, raw=True)

    config = Config(HistoryManager={"enabled": False}, InteractiveShell={"colors": "nocolor"})
    shell = InteractiveShell.instance(config=config, user_module=sys.modules["__main__"], display_pub_class=Publisher)
    shell.showtraceback = shell.showsyntaxerror = catch
    vars(builtins)["display"] = formats.display
    return shell
