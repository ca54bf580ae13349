"""The pipes to the guest, and the interrupts that must not break a frame in two."""

from __future__ import annotations

import _signal as signal  # the usual module adds enums, whose import is a sixth of a first cell
import _thread
import os

from . import TYPE_CHECKING

if TYPE_CHECKING:
    Frame = tuple[str, "str | bytes"]


class Request:
    """One cell."""

    def __init__(self, words: list[bytes]) -> None:
        self.count = int(words[0])
        self.masks = words[1] == b"true"
        self.env = {name: value for name, _, value in (word.partition(b"=") for word in words[3:-1])}
        self.code = words[-1].decode()
        # No frame may come before "begun", though an earlier cell's thread has something to display.
        self.begun = False


class Interrupts:
    """SIGINT raises KeyboardInterrupt only within a `with` of this."""

    def __init__(self) -> None:
        self.armed = False
        self.missed = False

    def handle(self, *_: object) -> None:
        if self.armed:
            raise KeyboardInterrupt
        self.missed = True

    def __enter__(self) -> None:
        signal.signal(signal.SIGINT, self.handle)  # an earlier cell may have set its own
        self.armed = True

    def __exit__(self, *_: object) -> None:
        self.armed = False


interrupts = Interrupts()
signal.signal(signal.SIGINT, interrupts.handle)

REQUESTS, _REPLIES, _INTERRUPTS, _RECEIPTS = 3, 4, 5, 6
os.close(_INTERRUPTS)
for _descriptor in REQUESTS, _REPLIES, _RECEIPTS:
    os.set_inheritable(_descriptor, False)

_PID = os.getpid()
_MAIN_THREAD = _thread.get_ident()
_lock = _thread.allocate_lock()
# The cell that runs, if any.
current: Request | None = None


def is_forked() -> bool:
    return os.getpid() != _PID


def receive() -> Request | None:
    """Waits for the next cell. There is none once the guest has gone."""
    global current
    data = bytearray()
    while chunk := os.read(REQUESTS, 1 << 16):
        data += chunk
        if data.endswith(b"\0"):
            words = bytes(data[:-1]).split(b"\0")
            if len(words) > 3 and len(words) == 4 + int(words[2]):
                current = Request(words)
                return current
    return None


def _write(cell: Request, frames: list[Frame], encoded: bytearray) -> bool:
    cell.begun = cell.begun or frames[0][0] == "begun"
    if not cell.begun:
        return False
    rest = memoryview(encoded)
    while rest:
        rest = rest[os.write(_REPLIES, rest) :]
    if frames[-1][0] == "display":
        while os.read(_RECEIPTS, 1) not in (b"", bytes([cell.count % 256])):
            pass
    return True


def send(frames: list[Frame], last: bool = False) -> bool:
    """Sends frames in one piece, and reports whether a cell was there to take them."""
    global current
    if is_forked():
        return False
    encoded = bytearray()
    for name, content in frames:
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        encoded += b"%s %d\n" % (name.encode(), len(data))
        encoded += data
    defers = interrupts.armed and _thread.get_ident() == _MAIN_THREAD
    if defers:
        interrupts.armed = interrupts.missed = False
    try:
        with _lock:
            sent = current is not None and _write(current, frames, encoded)
            if last:
                current = None
    finally:  # a cell's own signal handler may raise
        if defers:
            interrupts.armed = True
    if defers and interrupts.missed:
        raise KeyboardInterrupt
    return sent


def note(sentence: str) -> None:
    send([("note", sentence)])
