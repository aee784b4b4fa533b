"""Writes the results so far as Markdown tables, and the plots of accuracy against its cost."""

from barlow.reporting.style import panels
from benchmarks import ladder
from benchmarks.accuracy import TABLE
from benchmarks.bench import Bench, Row


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
    return str(value)


def write(bench: Bench) -> None:
    results, lines = bench.results(), []
    for title, rows in results.items():
        columns = [name for name in next(iter(rows.values())) if name != "series"]
        body = [
            [name, *(_cell(row.get(column, "")) for column in columns)]
            for name, row in rows.items()
        ]
        table = [["", *columns], ["---"] * (len(columns) + 1), *body]
        lines += [f"### {title}", "", *(f"| {' | '.join(cells)} |" for cells in table), ""]
    (bench.work / "results.md").write_text("\n".join(lines), encoding="utf-8")
    print("\n".join(lines))
    if TABLE in results:
        _plot(bench, list(results[TABLE].values()))
    if ladder.TABLE in results:
        _plot_ladder(bench, list(results[ladder.TABLE].values()))


def _plot_ladder(bench: Bench, rows: list[Row]) -> None:
    figure, [axes] = panels(1, 1, 5, 3.4)
    points = sorted((row["PFLOP"], row["test accuracy %"]) for row in rows)
    axes.plot(*zip(*points, strict=True), "o-")
    axes.set(xscale="log", xlabel="PFLOP of pretraining", ylabel="test accuracy, %")
    axes.xaxis.set_major_formatter("{x:g}")
    figure.savefig(bench.work / "ladder.png")


def _plot(bench: Bench, rows: list[Row]) -> None:
    figure, all_axes = panels(1, 2, 10, 3.8)
    for axes, column in zip(all_axes, ("pooled features %", "our readout %"), strict=True):
        for series in dict.fromkeys(row["series"] for row in rows):
            points = [
                (row["pretraining s"] / 60, row[column]) for row in rows if row["series"] == series
            ]
            axes.plot(*zip(*sorted(points), strict=True), "o-", label=series)
        axes.set(xscale="log", xlabel="minutes of pretraining", ylabel=f"test accuracy, {column}")
        axes.xaxis.set_major_formatter("{x:g}")
    lines = all_axes[0].get_lines()
    figure.legend(handles=lines, loc="outside upper center", ncols=5, fontsize=8, frameon=False)
    figure.savefig(bench.work / "accuracy.png")
