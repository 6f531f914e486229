"""Numbers and tables as text."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence


def number(value: float) -> str:
    """Three figures, and no exponent."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(decimals, 0)}f}"


def durations(*microseconds: float) -> str:
    """One time or a range, in the unit that suits the first."""
    unit, scale = next(
        (unit, scale)
        for unit, scale in (("s", 1e6), ("ms", 1e3), ("µs", 1.0))
        if microseconds[0] >= scale or scale == 1
    )
    return " to ".join(number(each / scale) for each in microseconds) + f" {unit}"


def size(count: int) -> str:
    for unit, scale in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= scale and count % scale == 0:
            return f"{count // scale} {unit}"
    return f"{count / 1e6:,.0f} MB" if count >= 1e6 else f"{count} B"


def table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Empty without rows."""

    def line(cells: Sequence[object]) -> str:
        return "| " + " | ".join(re.sub(r"[|<\n]", " ", str(cell)) for cell in cells) + " |\n"

    body = "".join(map(line, rows))
    return body and line(titles) + line(["---"] * len(titles)) + body


def fill_in(page: str, parts: Mapping[str, str]) -> str:
    """Replace what stands between `<!-- NAME -->` and `<!-- end -->`."""

    def part(found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n{parts[found[1]]}<!-- end -->"

    return re.sub(r"<!-- ([\w-]+) -->\n.*?<!-- end -->", part, page, flags=re.DOTALL)
