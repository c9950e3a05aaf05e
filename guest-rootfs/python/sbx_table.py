"""Describes a DataFrame or a Series as data. sbx.eval(7) has the format."""

import sys
from typing import Any

import sbx_options
import sbx_report

MIME_TYPE = "application/vnd.sbx.table+json"
ROWS_MAX = 1000
COLUMNS_MAX = 200
CELLS_MAX = 20_000
CELL_TEXT_MAX = 1000
# With the option for full data, a table may take nearly all of the values that an output can have.
FULL_VALUES_MAX = 85_000
FULL_COLUMNS_MAX = 1000


def is_table(value: object) -> bool:
    """This does not import pandas if the code has not."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and issubclass(type(value), (pandas.DataFrame, pandas.Series))


def _cell(value: Any) -> Any:
    """A list or a dict in a cell becomes text, so that each cell is one value in JSON."""
    pandas = sys.modules["pandas"]
    if value is None or value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, (int, float)) or hasattr(value, "isoformat"):
        return value
    if getattr(getattr(value, "dtype", None), "kind", "O") in "biuf" and value.ndim == 0:
        return value.item()
    if sbx_options.current.full_data:
        return sbx_report.cut(str(value))
    return sbx_report.cut(str(value), CELL_TEXT_MAX)


def _label(value: Any) -> Any:
    """The label of a MultiIndex is a tuple, with one part for each level."""
    return [_cell(part) for part in value] if isinstance(value, tuple) else _cell(value)


def _size_to_show(frame: Any) -> tuple[int, int]:
    row_count, column_count = frame.shape
    if not sbx_options.current.full_data:
        width = min(column_count, COLUMNS_MAX)
        return min(row_count, ROWS_MAX, CELLS_MAX // max(width, 1)), width
    width = min(column_count, FULL_COLUMNS_MAX)
    # Each array counts as a value too, and a label of a MultiIndex is one.
    values_of_columns = width * (frame.columns.nlevels + 2)
    values_of_a_row = width + frame.index.nlevels + 2
    return min(row_count, max(FULL_VALUES_MAX - values_of_columns, 0) // values_of_a_row), width


def describe(table: Any) -> dict[str, Any]:
    frame = table.to_frame() if table.ndim == 1 else table
    row_count, column_count = frame.shape
    height, width = _size_to_show(frame)
    shown = frame if (height, width) == frame.shape else frame.iloc[:height, :width]
    columns = [column for _, column in shown.items()]
    values = [column.tolist() for column in columns]
    return {
        "columns": [_label(name) for name in shown.columns],
        "dtypes": [str(column.dtype) for column in columns],
        "index_names": [_label(name) for name in shown.index.names],
        "index": [_label(name) for name in shown.index],
        "data": [[_cell(column[row]) for column in values] for row in range(height)],
        "row_count": row_count,
        "column_count": column_count,
        "is_series": table.ndim == 1,
    }
