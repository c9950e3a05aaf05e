"""Describes a matplotlib figure as its titles, axes and series. sbx.eval(7) has the format.

Import matplotlib only inside functions. The code that drew the figure has loaded it by then.
"""

import functools
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import sbx_options

MIME_TYPE = "application/vnd.sbx.chart+json"
AXES_MAX = 64
SERIES_MAX = 100
TICKS_MAX = 100
# An item is a point, a bar, a slice, a box or a cell of a grid.
SERIES_ITEMS_MAX = 1000
CHART_ITEMS_MAX = 8000
# With the option for full data. So many bars, of five values each, still fit in an output.
FULL_ITEMS_MAX = 16_000
OUTLIERS_MAX = 50
# The artists of a box plot get this attribute. That of a median holds the box's statistics.
BOX_MARK = "_sbx_box"

Description = dict[str, Any]


def mark_box_plots() -> None:
    """A drawn box plot is only a heap of lines, so its statistics are noted as it is made."""
    from matplotlib.axes import Axes

    draw_boxes = Axes.bxp

    @functools.wraps(draw_boxes)
    def draw_and_mark(axes: Any, bxpstats: Any, *arguments: Any, **options: Any) -> Any:
        artists = draw_boxes(axes, bxpstats, *arguments, **options)
        for artist in itertools.chain.from_iterable(artists.values()):
            setattr(artist, BOX_MARK, None)
        for index, median in enumerate(artists["medians"]):
            setattr(median, BOX_MARK, bxpstats[index])
        return artists

    Axes.bxp = draw_and_mark


def _label_of(artist: Any) -> str | None:
    """matplotlib gives an artist that has no label one that starts with an underscore."""
    label = str(artist.get_label() or "_")
    return None if label.startswith("_") else label


class Axis:
    """Turns matplotlib's coordinates back into what was plotted: numbers, dates or categories."""

    def __init__(self, axis: Any) -> None:
        self._axis = axis
        converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
        self._converter = type(converter).__name__
        low, high = sorted(axis.get_view_interval())
        places = axis.get_majorticklocs()
        formatter = axis.get_major_formatter()
        labels = formatter.format_ticks(places)
        self._ticks = {
            float(place): str(labels[index])
            for index, place in enumerate(places)
            if low <= place <= high
        }
        # pandas and seaborn put categories at 0, 1, 2 and so on, and set the ticks' labels.
        self._has_named_ticks = self._converter == "StrCategoryConverter" or (
            type(axis.get_major_locator()).__name__ == "FixedLocator"
            and type(formatter).__name__ in ("FixedFormatter", "FuncFormatter")
        )

    def _scale(self) -> str:
        if self._converter == "StrCategoryConverter":
            return "categorical"
        if "Date" in self._converter or self._converter == "PeriodConverter":
            return "datetime"
        return str(self._axis.get_scale())

    def value_at(self, place: float) -> Any:
        place = float(place)
        if not math.isfinite(place):
            return None
        if self._converter == "StrCategoryConverter":
            return self._ticks.get(place, place)
        try:
            if self._converter == "PeriodConverter":
                frequency = getattr(self._axis, "freq", None) or self._axis.axes.freq
                return str(sys.modules["pandas"].Period(ordinal=int(place), freq=frequency))
            if "Date" in self._converter:
                return sys.modules["matplotlib.dates"].num2date(place).replace(tzinfo=None)
        except (AttributeError, OverflowError, ValueError):
            pass  # The place is no date, so it is given as the number that it is.
        return place

    def name_at(self, place: float) -> Any:
        """Returns the category that a bar or a box stands in, which it may share with others."""
        if self._has_named_ticks and self._ticks:
            nearest = min(self._ticks, key=lambda tick: abs(tick - place))
            if abs(nearest - place) <= 0.5:
                return self._ticks[nearest]
        return self.value_at(round(place, 12))

    def describe(self) -> Description:
        places = list(self._ticks)[:TICKS_MAX]
        return {
            "label": self._axis.get_label_text() or None,
            "scale": self._scale(),
            "limits": [self.value_at(limit) for limit in self._axis.get_view_interval()],
            "ticks": [self.value_at(place) for place in places],
            "tick_labels": [self._ticks[place] for place in places],
        }


class Sampler:
    """Keeps a chart within its limit of items."""

    def __init__(self) -> None:
        is_full = sbx_options.current.full_data
        self._items_left = FULL_ITEMS_MAX if is_full else CHART_ITEMS_MAX
        self._series_max = FULL_ITEMS_MAX if is_full else SERIES_ITEMS_MAX

    def take_room(self, count: int) -> bool:
        if count > min(self._items_left, self._series_max):
            return False
        self._items_left -= count
        return True

    def sample(self, items: Sequence[Any]) -> list[Any]:
        """Of too many items, it picks some at even steps, from the first to the last."""
        count = min(len(items), self._series_max, self._items_left)
        self._items_left -= count
        return [items[index * (len(items) - 1) // max(count - 1, 1)] for index in range(count)]


class Plot:
    """One pair of axes, and what is drawn in it."""

    def __init__(self, axes: Any, sampler: Sampler) -> None:
        self._axes = axes
        self._sampler = sampler
        self._x = Axis(axes.xaxis)
        self._y = Axis(axes.yaxis)

    def _points(self, kind: str, artist: Any, points: Any) -> Description:
        sample = self._sampler.sample(points)
        values = [[self._x.value_at(x), self._y.value_at(y)] for x, y in sample]
        return {"type": kind, "label": _label_of(artist), "count": len(points), "points": values}

    def _lines(self) -> Iterator[Description]:
        axes = self._axes
        for line in axes.get_lines():
            points = line.get_xydata()
            if hasattr(line, BOX_MARK) or len(points) == 0 or not line.get_visible():
                continue
            transform = line.get_transform()
            if transform is axes.get_yaxis_transform():
                y = self._y.value_at(points[0][1])
                yield {"type": "rule", "label": _label_of(line), "y": y}
            elif transform is axes.get_xaxis_transform():
                x = self._x.value_at(points[0][0])
                yield {"type": "rule", "label": _label_of(line), "x": x}
            else:
                kind = "scatter" if line.get_linestyle() == "None" else "line"
                yield self._points(kind, line, points)

    def _scatters(self) -> Iterator[Description]:
        from matplotlib.collections import PathCollection
        from numpy import ma

        for collection in self._axes.collections:
            if isinstance(collection, PathCollection) and len(collection.get_offsets()) > 0:
                points = ma.filled(collection.get_offsets().astype(float), math.nan)
                yield self._points("scatter", collection, points)

    def _bar(self, bar: Any, is_horizontal: bool) -> Description:
        if is_horizontal:
            axis, place, width = self._y, bar.get_y(), bar.get_height()
            base, value = bar.get_x(), bar.get_width()
        else:
            axis, place, width = self._x, bar.get_x(), bar.get_width()
            base, value = bar.get_y(), bar.get_height()
        label = axis.name_at(place + width / 2)
        return {"label": label, "value": value, "base": base, "width": width}

    def _bars(self) -> Iterator[Description]:
        from matplotlib.container import BarContainer

        for group in self._axes.containers:
            if not isinstance(group, BarContainer) or len(group) == 0:
                continue
            is_horizontal = getattr(group, "orientation", None) == "horizontal"
            yield {
                "type": "bar",
                "label": _label_of(group),
                "horizontal": is_horizontal,
                "count": len(group),
                "bars": [self._bar(bar, is_horizontal) for bar in self._sampler.sample(group)],
            }

    def _pies(self) -> Iterator[Description]:
        from matplotlib.patches import Wedge

        wedges = [patch for patch in self._axes.patches if isinstance(patch, Wedge)]
        slices = [
            {"label": _label_of(wedge), "angle": wedge.theta2 - wedge.theta1, "radius": wedge.r}
            for wedge in self._sampler.sample(wedges)
        ]
        if wedges:
            yield {"type": "pie", "label": None, "count": len(wedges), "slices": slices}

    def _box(self, median: Any) -> Description:
        statistics = getattr(median, BOX_MARK)
        (x0, y0), (x1, y1) = median.get_xydata()
        label = self._x.name_at((x0 + x1) / 2) if y0 == y1 else self._y.name_at((y0 + y1) / 2)
        outliers = list(statistics.get("fliers", ()))[:OUTLIERS_MAX]
        return {
            "label": label,
            "min": statistics["whislo"],
            "first_quartile": statistics["q1"],
            "median": statistics["med"],
            "third_quartile": statistics["q3"],
            "max": statistics["whishi"],
            "outliers": self._sampler.sample(outliers),
        }

    def _boxes(self) -> Iterator[Description]:
        medians = [line for line in self._axes.get_lines() if getattr(line, BOX_MARK, None)]
        boxes = [self._box(median) for median in self._sampler.sample(medians)]
        if not medians:
            return
        (_, y0), (_, y1) = medians[0].get_xydata()
        yield {
            "type": "box",
            "label": None,
            "horizontal": bool(y0 != y1),
            "count": len(medians),
            "boxes": boxes,
        }

    def _grids(self) -> Iterator[Description]:
        from matplotlib.collections import QuadMesh

        meshes = [each for each in self._axes.collections if isinstance(each, QuadMesh)]
        for grid in (*self._axes.images, *meshes):
            cells = grid.get_array()
            if cells is None:
                continue
            values = cells.tolist() if self._sampler.take_room(cells.size) else None
            yield {"type": "grid", "label": _label_of(grid), "shape": cells.shape, "values": values}

    def _series(self) -> Iterator[Description]:
        # The artists of a 3D plot hold coordinates on the screen, which would mislead.
        if self._axes.name == "3d":
            return
        for find in (self._bars, self._boxes, self._pies, self._lines, self._scatters, self._grids):
            yield from find()

    def describe(self) -> Description:
        titles = (self._axes.get_title(place) for place in ("center", "left", "right"))
        legend = self._axes.get_legend()
        entries = legend.get_texts()[:SERIES_MAX] if legend else []
        return {
            "title": next(filter(None, titles), None),
            "x": self._x.describe(),
            "y": self._y.describe(),
            "legend": [entry.get_text() for entry in entries],
            "series": list(itertools.islice(self._series(), SERIES_MAX)),
        }


def describe(figure: Any) -> Description:
    sampler = Sampler()
    title = getattr(figure, "_suptitle", None)
    plots = [axes for axes in figure.axes if not hasattr(axes, "_colorbar")]
    return {
        "title": title.get_text() if title else None,
        "axes": [Plot(axes, sampler).describe() for axes in plots[:AXES_MAX]],
    }
