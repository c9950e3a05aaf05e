"""Describes a plotly figure in the format of sbx_chart.py, from the JSON that plotly displays."""

import base64
import os
import sys
from typing import Any

import sbx_chart
import sbx_imports
from sbx_chart import Description

MIME_TYPE = "application/vnd.plotly.v1+json"
SCALES = {"category": "categorical", "date": "datetime"}


def watch_for_plotly() -> None:
    """By default, plotly would also display megabytes of its JavaScript, for a browser to run."""

    def choose_renderer(module: Any) -> None:
        if "PLOTLY_RENDERER" not in os.environ:
            module.renderers.default = "plotly_mimetype"

    sbx_imports.after_import("plotly.io._renderers", choose_renderer)


def _column(trace: Description, name: str) -> Any:
    """Returns a trace's values, or None. plotly packs numbers from numpy or pandas in base64."""
    values = trace.get(name)
    if isinstance(values, dict):
        return sys.modules["numpy"].frombuffer(base64.b64decode(values["bdata"]), values["dtype"])
    return values


def _title(part: Description) -> Any:
    title = part.get("title")
    return title.get("text") if isinstance(title, dict) else title


def _pairs(first: Any, second: Any) -> list[tuple[Any, Any]]:
    """A missing column counts from 0."""
    lengths = [len(column) for column in (first, second) if column is not None]
    return [
        (index if first is None else first[index], index if second is None else second[index])
        for index in range(min(lengths, default=0))
    ]


def _series(trace: Description, sampler: sbx_chart.Sampler) -> Description:
    kind = trace.get("type", "scatter")
    series = {"type": kind, "label": trace.get("name") or None}
    if kind in ("scatter", "scattergl"):
        points = _pairs(_column(trace, "x"), _column(trace, "y"))
        series["type"] = "line" if "lines" in trace.get("mode", "lines") else "scatter"
        return {**series, "count": len(points), "points": sampler.sample(points)}
    if kind == "bar":
        is_horizontal = trace.get("orientation") == "h"
        labels, values = ("y", "x") if is_horizontal else ("x", "y")
        pairs = _pairs(_column(trace, labels), _column(trace, values))
        bars = [{"label": label, "value": value} for label, value in sampler.sample(pairs)]
        return {**series, "horizontal": is_horizontal, "count": len(pairs), "bars": bars}
    if kind == "pie" and "values" in trace:
        pairs = _pairs(_column(trace, "labels"), _column(trace, "values"))
        total = sum(float(value) for _, value in pairs) or 1
        slices = [
            {"label": label, "angle": 360 * float(value) / total, "radius": 1}
            for label, value in sampler.sample(pairs)
        ]
        return {**series, "count": len(pairs), "slices": slices}
    # plotly works the other kinds out in the browser, so their figures are not known here.
    return {**series, "type": "other"}


def _axis(layout: Description, reference: str) -> Description:
    """A trace refers to the layout's "xaxis2" as "x2"."""
    axis = layout.get(f"{reference[0]}axis{reference[1:]}", {})
    return {"label": _title(axis), "scale": SCALES.get(axis.get("type"), axis.get("type"))}


def describe(figure: Description) -> Description:
    layout = figure.get("layout", {})
    sampler = sbx_chart.Sampler()
    plots: dict[tuple[str, str], list[Description]] = {}
    for trace in figure["data"][: sbx_chart.SERIES_MAX]:
        references = (trace.get("xaxis", "x"), trace.get("yaxis", "y"))
        plots.setdefault(references, []).append(_series(trace, sampler))
    axes = [
        {
            "title": None,
            "x": _axis(layout, x),
            "y": _axis(layout, y),
            "legend": [each["label"] for each in series if each["label"]],
            "series": series,
        }
        for (x, y), series in plots.items()
    ]
    return {"title": _title(layout), "axes": axes[: sbx_chart.AXES_MAX]}
