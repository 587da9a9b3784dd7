"""Draw sort.png with Matplotlib: vdbtool bench sort --json | python docs/images/plot_sort.py"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

LINES = {
    "per-tile": {"color": "#d55e00", "marker": "s", "markersize": 4},
    "segmented": {"color": "#0072b2", "marker": "o", "markersize": 7, "markerfacecolor": "white"},
    "auto": {"color": "black", "marker": ".", "markersize": 4, "linewidth": 0},
}


def main() -> None:
    rows = [json.loads(line) for line in sys.stdin]
    cases = list(dict.fromkeys((row["points"], row["spread"]) for row in rows))
    figure, panels = pyplot.subplots(
        1, len(cases), sharey=True, squeeze=False, figsize=(11, 3.2), layout="constrained"
    )
    for panel, (points, spread) in zip(panels[0], cases, strict=True):
        own = [row for row in rows if (row["points"], row["spread"]) == (points, spread)]
        for sort, style in LINES.items():
            panel.loglog(*zip(*((r["tiles"], r["ms"][sort]) for r in own), strict=True), **style)
        panel.set(title=f"{points:,} points, {spread}", xlabel="tiles")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_major_formatter("{x:g}")
        panel.grid(color="0.9")
    panels[0, 0].set_ylabel(f"ms on {rows[0]['hardware']}")
    panels[0, 1 % len(cases)].legend(LINES, frameon=False)
    figure.savefig(Path(__file__).with_name("sort.png"), dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    main()
