"""Turn the JSON of race.py into Markdown tables on standard output, and an SVG chart."""

import argparse
import json
import math
import statistics
from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path
from typing import Any

Record = dict[str, Any]
Figure = Callable[[Record], float | None]

OURS, CRANELIFT = "gradfuse", "gradfuse-128"
COLOURS = {OURS: "#0072b2", CRANELIFT: "#e69f00"}
LEGEND = {OURS: "gradfuse", CRANELIFT: "Cranelift alone (--simd 128)"}


def field(who: str, key: str) -> Figure:
    return lambda row: row["results"].get(who, {}).get(key)


def quotient(above: Figure, below: Figure) -> Figure:
    return lambda row: a / b if (a := above(row)) and (b := below(row)) else None


def fastest_peer(row: Record) -> float | None:
    return field(row["fastest"], "run_s")(row)


def lead(who: str) -> Figure:
    return quotient(fastest_peer, field(who, "run_s"))


def digits(value: float) -> str:
    """Two significant digits, without an exponent."""
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.{max(0, 1 - math.floor(math.log10(rounded or 1)))}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    units = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)]
    unit, scale = next((each for each in units if seconds >= 0.995 * each[1]), units[-1])
    return f"{digits(seconds / scale)} {unit}"


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{digits(ratio)}\N{MULTIPLICATION SIGN}"


def call_time(row: Record, who: str) -> str:
    result = row["results"].get(who, {"status": "-"})
    return duration(result["run_s"]) if "run_s" in result else str(result["status"])


def table(title: str, headings: list[str], lines: Iterable[list[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(headings) - 1)
    body = "".join(f"| {' | '.join(cells)} |\n" for cells in (headings, rule, *lines))
    return f"### {title}\n\n{body}"


def by_case(title: str, rows: list[Record], columns: dict[str, Callable[[Record], str]]) -> str:
    lines = (
        [f"`{row['name']}`", f"{row['size']:,}", *(cell(row) for cell in columns.values())]
        for row in rows
    )
    return table(title, ["workload", "n", *columns], lines)


def shown(figure: Figure, style: Callable[[float], str]) -> Callable[[Record], str]:
    return lambda row: "-" if (value := figure(row)) is None else style(value)


def contenders(rows: list[Record]) -> list[str]:
    return list(dict.fromkeys(who for row in rows for who in row["results"]))


def summary(rows: list[Record]) -> str:
    figures: dict[str, Figure] = {"against the fastest peer": lead(OURS)}
    if CRANELIFT in contenders(rows):
        figures["Cranelift alone against it"] = lead(CRANELIFT)
    figures["first call against the quickest compiler"] = lambda row: row.get("first_call_ratio")
    figures["fused against unfused"] = field(OURS, "speedup")

    def mean(figure: Figure, cases: list[Record]) -> str:
        values = [value for row in cases if (value := figure(row))]
        note = "" if len(values) == len(cases) else f" ({len(values)} cases)"
        return times(statistics.geometric_mean(values)) + note if values else "-"

    groups = {row["group"]: [r for r in rows if r["group"] == row["group"]] for row in rows}
    lines = (
        [group, str(len(cases)), *(mean(figure, cases) for figure in figures.values())]
        for group, cases in (groups | {"all": rows}).items()
    )
    return table("Geometric means of the speed-ups", ["group", "cases", *figures], lines)


def race(rows: list[Record]) -> str:
    def cell(who: str) -> Callable[[Record], str]:
        return lambda row: call_time(row, who)

    columns = {who: cell(who) for who in contenders(rows) if who != CRANELIFT}
    return by_case("Time of one call", rows, columns | {"speed-up": shown(lead(OURS), times)})


def cranelift(rows: list[Record]) -> str:
    gain = quotient(field(CRANELIFT, "run_s"), field(OURS, "run_s"))
    columns: dict[str, Callable[[Record], str]] = {
        "`--simd 128`": lambda row: call_time(row, CRANELIFT),
        "against the fastest peer": shown(lead(CRANELIFT), times),
        "gain from wide loops": shown(gain, times),
    }
    return by_case("Cranelift alone", rows, columns)


def fusion(rows: list[Record]) -> str:
    columns = {
        "operations": shown(field(OURS, "ops"), str),
        "kernels": shown(field(OURS, "kernels"), str),
        "unfused": shown(field(OURS, "unfused_s"), duration),
        "speed-up": shown(field(OURS, "speedup"), times),
        "first call": shown(field(OURS, "compile_s"), duration),
    }
    return by_case("Fused against unfused", rows, columns)


def chart(rows: list[Record]) -> str:
    """One line for each case, with its speed-up over the fastest peer on a logarithmic axis."""
    left, right, top, pitch = 300, 800, 80, 20
    ours = [who for who in (CRANELIFT, OURS) if who in contenders(rows)]
    logs = [0.0] + [math.log2(ratio) for row in rows for who in ours if (ratio := lead(who)(row))]
    low, high = math.floor(min(logs) - 0.01), math.ceil(max(logs) + 0.01)
    width, bottom = right + 70, top + pitch * len(rows)

    def place(ratio: float) -> float:
        return round(left + (right - left) * (math.log2(ratio) - low) / (high - low), 1)

    def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
        return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}" {style}>{escape(words)}</text>'

    def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
        return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{colour}"/>'

    def dot(x: float, y: float, who: str) -> str:
        return f'<circle cx="{x}" cy="{y}" r="5" fill="{COLOURS[who]}"/>'

    bold = 'font-weight="bold"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 30}"'
        f' viewBox="0 0 {width} {bottom + 30}" font-family="sans-serif" font-size="13">',
        f'<rect width="{width}" height="{bottom + 30}" fill="white"/>',
        text(left, 20, "Speed-up over the fastest peer in each case", style=bold),
    ]
    for k, who in enumerate(reversed(ours)):
        parts += [dot(left + 5 + 110 * k, 46, who), text(left + 16 + 110 * k, 46, LEGEND[who])]
    for power in range(low, high + 1):
        x, label = place(2.0**power), f"{2.0**power:g}\N{MULTIPLICATION SIGN}"
        parts.append(line(x, top - pitch / 2, x, bottom - pitch / 2, "#ddd" if power else "#333"))
        parts.append(text(x, bottom + 4, label, "middle"))
    for k, row in enumerate(rows):
        y = top + pitch * k
        if k == 0 or row["group"] != rows[k - 1]["group"]:
            parts.append(line(10, y - pitch / 2, width - 10, y - pitch / 2, "#ddd"))
            parts.append(text(10, y, row["group"], style=bold))
        parts += [text(90, y, row["name"]), text(left - 14, y, f"{row['size']:,}", "end")]
        parts += [dot(place(ratio), y, who) for who in ours if (ratio := lead(who)(row))]
        parts.append(text(width - 10, y, times(lead(OURS)(row)), "end"))
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", metavar="FILE.json", type=Path, nargs="+")
    parser.add_argument("--chart", metavar="FILE.svg", type=Path, help="also draw the speed-ups")
    args = parser.parse_args()
    # A case in a later file replaces the same case in an earlier one.
    every = (row for path in args.results for row in json.loads(path.read_text()))
    rows = list({(row["name"], row["size"]): row for row in every}.values())
    sections = [summary, race] + [cranelift] * (CRANELIFT in contenders(rows)) + [fusion]
    print("\n".join(section(rows) for section in sections), end="")
    if args.chart:
        args.chart.write_text(chart(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
