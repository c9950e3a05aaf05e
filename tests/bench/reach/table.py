"""The table of results, which is printed once all parts have run."""

from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Row:
    label: str
    value: float
    parts: str
    most: float | None = None
    least: float | None = None

    def verdict(self):
        if self.most is not None:
            return f"at most {self.most}: {'met' if self.value <= self.most else 'MISSED'}"
        if self.least is not None:
            return f"at least {self.least}: {'met' if self.value >= self.least else 'MISSED'}"
        return ""


def ratio(label, over, under, most=None):
    """Returns the row for the medians of two lists of seconds."""
    top, bottom = median(over), median(under)
    return Row(label, top / bottom, f"{top * 1000:.0f} / {bottom * 1000:.0f} ms", most)


def print_table(rows):
    width = max((len(row.label) for row in rows), default=0)
    print()
    for row in rows:
        print(f"{row.label:<{width}} {row.value:>7.2f}  {row.parts:<20} {row.verdict()}".rstrip())
