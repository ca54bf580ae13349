"""Describes a matplotlib figure as data, in the form that E2B's SDK calls a chart."""

from __future__ import annotations

import functools
import math
import re
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.patches import Wedge

from . import MAX_VALUES

if TYPE_CHECKING:
    Chart = dict[str, object]

UNIT = re.compile(r"\s\((.*?)\)|\[(.*?)\]")

# The statistics of each box plot, with whether it lies on its side and where. Its lines alone would not tell them.
boxes: WeakKeyDictionary[Any, list[tuple[dict[str, Any], bool, float]]] = WeakKeyDictionary()


class TooLarge(Exception):
    """A figure has more than MAX_VALUES."""


def record_boxes() -> None:
    draw = Axes.bxp

    @functools.wraps(draw)
    def draw_and_record(axes: Any, bxpstats: Any, *arguments: Any, **options: Any) -> Any:
        drawn = draw(axes, bxpstats, *arguments, **options)
        horizontal = options.get("vert") is False or options.get("orientation") == "horizontal"
        for statistics, median in zip(bxpstats, drawn["medians"]):
            across = median.get_xydata()[:, int(horizontal)]
            boxes.setdefault(axes, []).append((statistics, horizontal, float(across.mean())))
        return drawn

    Axes.bxp = draw_and_record


def describe(figure: Any) -> Chart:
    charts = [describe_axes(axes) for axes in figure.axes if axes.get_visible() and axes.get_label() != "<colorbar>"]
    heading = getattr(figure, "_suptitle", None)
    title = heading.get_text() if heading else None
    if len(charts) == 1:
        return {**charts[0], "title": charts[0]["title"] or title}
    return {"type": "superchart" if charts else "unknown", "title": title, "elements": charts}


def describe_axes(axes: Any) -> Chart:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right") or None
    # A line across the axes, or one that is only there for the legend, is no data.
    lines = [line for line in axes.lines if line.get_transform() is axes.transData and len(line.get_xydata())]
    dots = [dots for dots in axes.collections if isinstance(dots, PathCollection) and len(dots.get_offsets())]
    bars = [bars for bars in axes.containers if isinstance(bars, BarContainer)]
    wedges = [patch for patch in axes.patches if isinstance(patch, Wedge)]
    chart: Chart = {"type": "unknown", "elements": []}
    if axes.name != "rectilinear" or axes.images:
        pass
    elif wedges:
        chart = {"type": "pie", "elements": list(map(describe_wedge, names_of(axes, wedges, "Slice"), wedges))}
    elif axes in boxes and axes.lines:
        chart = describe_boxes(axes)
    elif bars:
        chart = describe_bars(axes, bars)
    elif lines and not dots:
        chart = describe_points(axes, "line", "Line", [(line, line.get_xydata()) for line in lines])
    elif dots and not lines:
        chart = describe_points(axes, "scatter", "Group", [(group, group.get_offsets()) for group in dots])
    return {"type": chart["type"], "title": title, **chart}


def number(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def names_of(axes: Any, artists: list[Any], kind: str) -> list[str]:
    """Names each artist by its label, or else by its place in a legend that has as many entries."""
    names = [text.get_text() for text in axes.get_legend().get_texts()] if axes.get_legend() else []
    if len(names) != len(artists):
        names = [f"{kind} {index}" for index in range(len(artists))]
    labels = [str(artist.get_label() or "") for artist in artists]
    return [name if label[:1] in ("", "_") else label for name, label in zip(names, labels)]


def labels_of(x_axis: Any, y_axis: Any) -> Chart:
    labels: Chart = {}
    for name, axis in ("x", x_axis), ("y", y_axis):
        label = axis.get_label_text()
        unit = UNIT.search(label)
        labels[f"{name}_label"] = label or None
        labels[f"{name}_unit"] = unit[1] or unit[2] if unit else None
    return labels


class Scale:
    """Turns the places on an axis back into what was plotted."""

    def __init__(self, axis: Any) -> None:
        self.axis = axis
        self.ticks = dict(zip(axis.get_majorticklocs(), (label.get_text() for label in axis.get_majorticklabels())))
        self.converter = type(axis.get_converter() if hasattr(axis, "get_converter") else axis.converter).__name__
        self.name = str(axis.get_scale())
        if "Date" in self.converter or "Period" in self.converter:
            self.name = "datetime"
        elif "Category" in self.converter:
            self.name = "categorical"

    def value(self, place: Any) -> object:
        if not math.isfinite(place):
            return None
        if "Period" in self.converter:  # pandas counts a regular series of times in periods
            import pandas

            frequency = getattr(self.axis, "freq", None) or self.axis.axes.freq
            return pandas.Period(ordinal=round(place), freq=frequency).to_timestamp().isoformat()
        if self.name == "datetime":
            return dates.num2date(place).replace(tzinfo=None).isoformat()
        if self.name == "categorical":
            return self.axis.get_major_formatter()(place) or float(place)
        return float(place)

    def label(self, place: float, reach: float) -> str:
        """Returns the name of a bar or a box: that of the tick which it belongs to, or else its place."""
        is_named = self.name == "categorical" or type(self.axis.get_major_locator()).__name__ == "FixedLocator"
        nearest = min(self.ticks, key=lambda tick: abs(tick - place), default=None)
        if is_named and nearest is not None and abs(nearest - place) <= reach:
            return str(self.ticks[nearest])
        value = self.value(place)
        return f"{value:.12g}" if isinstance(value, float) else str(value)

    def describe(self, name: str) -> Chart:
        ticks = [self.value(tick) if self.name == "datetime" else float(tick) for tick in self.ticks]
        return {f"{name}_ticks": ticks, f"{name}_tick_labels": list(self.ticks.values()), f"{name}_scale": self.name}


def describe_points(axes: Any, kind: str, fallback: str, series: list[tuple[Any, Any]]) -> Chart:
    if sum(points.size for _, points in series) > MAX_VALUES:
        raise TooLarge
    xs, ys = Scale(axes.xaxis), Scale(axes.yaxis)
    elements = [
        {
            "label": name,
            "points": [[xs.value(x), ys.value(y)] for x, y in points.tolist() if x is not None and y is not None],
        }
        for name, (_, points) in zip(names_of(axes, [artist for artist, _ in series], fallback), series)
    ]
    labels = labels_of(axes.xaxis, axes.yaxis)
    return {"type": kind, **labels, **xs.describe("x"), **ys.describe("y"), "elements": elements}


def categories_first(axes: Any, horizontal: bool) -> tuple[Any, Any]:
    """In a chart of bars or boxes, x is the axis of the categories, however it is drawn."""
    return (axes.yaxis, axes.xaxis) if horizontal else (axes.xaxis, axes.yaxis)


def describe_bars(axes: Any, groups: list[Any]) -> Chart:
    horizontal = groups[0].orientation == "horizontal"
    categories, values = categories_first(axes, horizontal)
    scale = Scale(categories)
    elements = []
    for name, group in zip(names_of(axes, groups, "Group"), groups):
        for bar in group:
            across = bar.get_y() + bar.get_height() / 2 if horizontal else bar.get_x() + bar.get_width() / 2
            value = number(bar.get_width() if horizontal else bar.get_height())
            label = scale.label(across, reach=0.5)
            elements.append({"label": label, "group": name, "value": value})
    return {"type": "bar", **labels_of(categories, values), "elements": elements}


def describe_boxes(axes: Any) -> Chart:
    categories, values = categories_first(axes, horizontal=boxes[axes][0][1])
    scale = Scale(categories)
    fields = {"min": "whislo", "first_quartile": "q1", "median": "med", "third_quartile": "q3", "max": "whishi"}
    elements = [
        {
            "label": scale.label(place, reach=0.5),
            **{name: number(statistics[key]) for name, key in fields.items()},
            "outliers": [number(outlier) for outlier in statistics.get("fliers", ())],
        }
        for statistics, _, place in boxes[axes]
    ]
    return {"type": "box_and_whisker", **labels_of(categories, values), "elements": elements}


def describe_wedge(name: str, wedge: Any) -> Chart:
    angle = abs(wedge.theta2 - wedge.theta1)
    return {"label": name, "angle": round(float(angle), 4), "radius": number(wedge.r)}
