"""Turns a value into the formats of a result."""

from __future__ import annotations

import sys

from . import TYPE_CHECKING, channel

if TYPE_CHECKING:
    from typing import Mapping

    Formats = dict[str, "str | bytes"]

# By media type. A value offers one by a method such as _repr_html_, or in its _repr_mimebundle_.
NAMES = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "image/svg+xml": "svg",
    "text/latex": "latex",
    "application/javascript": "javascript",
    "application/json": "json",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
}
BINARY = ("png", "jpeg", "pdf")

# The hashes of the pictures that this cell has shown.
shown: set[int] = set()


def display(*values: object, raw: bool = False, **_: object) -> None:
    """Shows each value as a result of the cell. With raw, each is a dict of formats by their media types."""
    for value in values:
        if raw and isinstance(value, dict):
            send(from_bundle(value), "display")
        else:
            publish(value, "display")


def publish(value: object, kind: str) -> None:
    send(formats_of(value), kind)


def send_unless_shown(formats: Formats) -> None:
    if picture_of(formats) not in shown:
        send(formats, "display")


def picture_of(formats: Formats) -> int:
    return hash(formats.get("png") or formats.get("jpeg"))


def send(formats: Formats, kind: str) -> None:
    shown.add(picture_of(formats))
    if not channel.send([*formats.items(), (kind, "")]):
        print(formats.get("text", ""))  # between cells, or in a child


def is_a(value: object, module: str, name: str) -> bool:
    """Is isinstance, without importing the module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def formats_of(value: object) -> Formats:
    if is_a(value, "matplotlib.figure", "Figure"):
        from . import figures

        return figures.formats_of(value)
    text = repr(value)
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    formats: Formats = {"text": text}
    if type(value).__module__ != "builtins":
        formats.update(from_bundle(bundle_of(value)))
    if isinstance(value, (dict, list)) and (encoded := to_json(value)):
        formats.setdefault("json", encoded)
    if is_a(value, "pandas", "DataFrame"):
        from . import tables

        formats.update(tables.formats_of(value))
    return formats


def bundle_of(value: object) -> dict[str, object]:
    """Asks a value for its formats, by the methods that IPython has established."""
    offered = ask(value, "_repr_mimebundle_", include=None, exclude=None)
    bundle = dict(offered) if isinstance(offered, dict) else {}
    is_photo = is_a(value, "PIL.Image", "Image") and getattr(value, "format", None) == "JPEG"
    for media_type, name in sorted(NAMES.items(), key=lambda item: is_photo and item[1] == "png"):
        doubles_picture = name in ("png", "jpeg") and ("image/png" in bundle or "image/jpeg" in bundle)
        if media_type in bundle or name == "text" or doubles_picture:
            continue
        if (content := ask(value, f"_repr_{name}_")) is not None:
            bundle[media_type] = content
    return bundle


def ask(value: object, method: str, **arguments: object) -> object:
    # An instance, such as a mock, may claim to have any attribute.
    if not hasattr(type(value), method):
        return None
    try:
        answer = getattr(value, method)(**arguments)
    except NotImplementedError:
        return None
    except Exception as error:
        channel.note(f"A format was left out, since {method} raised {type(error).__name__}.")
        return None
    return answer[0] if isinstance(answer, tuple) and answer else answer  # the rest is metadata


def from_bundle(bundle: Mapping[str, object]) -> Formats:
    import binascii

    formats: Formats = {}
    extra: dict[str, object] = {}
    for media_type, content in bundle.items():
        name = NAMES.get(media_type)
        if name is None:
            extra[media_type] = binascii.b2a_base64(content).decode() if isinstance(content, bytes) else content
        elif name == "json":
            formats[name] = to_json(content)
        elif isinstance(content, bytes):
            formats[name] = content
        else:
            formats[name] = binascii.a2b_base64(str(content)) if name in BINARY else str(content)
    if extra:
        formats["extra"] = to_json(extra)
    return {name: content for name, content in formats.items() if content}


def to_json(value: object) -> str:
    """Returns "" for a value that JSON cannot hold."""
    import json

    try:
        return json.dumps(value, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError):
        return ""
