"""Describes charts to the program in chart/, which draws them. Its source explains the fields."""

import json
import math
import os
import subprocess
from collections.abc import Iterable, Sequence

from .page import size_name


def axis(name: str, *spans: float, marks: Iterable[tuple[float, str]] = ()) -> dict:
    return {"name": name, "spans": spans, "marks": list(marks)}


def size_axis(name: str, sizes: Sequence[int]) -> dict:
    """A logarithmic axis, for the points of `by_size`."""
    return axis(name, marks=by_size(sizes, map(size_name, sizes)))


def by_size(sizes: Sequence[int], values: Iterable) -> list[tuple]:
    return list(zip(map(math.log2, sizes), values))


def line(name: str, points: list, colour: int, dashed: bool = False, look: str = "Plain") -> dict:
    return {"name": name, "points": points, "colour": colour, "dashes": int(dashed), "look": look}


def svg(title: str, x: dict, y: dict, lines: list[dict]) -> str:
    chart = json.dumps({"title": title, "x": x, "y": y, "lines": lines})
    return subprocess.check_output([os.environ["DRAW_CHART"]], input=chart, encoding="utf-8")
