"""Gives each copy of a sandbox random numbers of its own."""

from __future__ import annotations

import _signal as signal
import os
import sys

from . import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Any, Callable

COUNT = "/dev/sublet-copies"
# How long to wait for numpy's generator, which the code that a signal has interrupted may hold.
LOCK_SECONDS = 0.5


def reseed_tempfile(tempfile: Any) -> None:
    if tempfile._name_sequence is not None:
        tempfile._name_sequence.rng.seed()


def reseed_numpy(random: Any) -> None:
    lock = random.mtrand._rand._bit_generator.lock
    if not lock.acquire(timeout=LOCK_SECONDS):
        raise TimeoutError
    lock.release()
    random.seed()


# By the module that has the generator.
RESEEDERS: dict[str, Callable[[Any], object]] = {
    "random": lambda random: random.seed(),
    "_ssl": lambda ssl: ssl.RAND_add(os.urandom(32), 32),
    "tempfile": reseed_tempfile,
    "numpy.random": reseed_numpy,
    "torch": lambda torch: torch.seed(),
}


def read_count() -> bytes | None:
    try:
        with open(COUNT, "rb", buffering=0) as file:
            return file.read(32)
    except OSError:
        return None


seen = read_count()
# The modules that have yet to be reseeded in this copy.
stale: set[str] = set()


def reseed(*_: object) -> None:
    """Does nothing unless the sandbox has been copied. What fails, as in the middle of an import, is tried again."""
    global seen
    if seen is None:
        return
    if (count := read_count() or seen) != seen:
        seen = count
        stale.update(RESEEDERS.keys() & sys.modules.keys())
    for name in stale.copy():
        try:
            RESEEDERS[name](sys.modules[name])
        except Exception:
            continue
        stale.discard(name)


if seen is not None:
    signal.signal(signal.SIGURG, reseed)
