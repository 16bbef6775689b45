"""Draws the README's plot of accuracy against time, from the table beside it."""

import re
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

DOCS = Path(__file__).resolve().parent
ROW = re.compile(r"^\| ([^|]+?) \|[^|]*\| ([\d.]+)% \| ([\d.]+) s \|$", re.MULTILINE)

figure = Figure(figsize=(6.4, 3.4), layout="constrained")
axes = figure.subplots()
for name, accuracy, seconds in ROW.findall((DOCS.parent / "README.md").read_text("utf-8")):
    is_ours = name.startswith("kscm")
    colour, place = "#3578cc" if is_ours else "#6b7280", (float(seconds), float(accuracy))
    axes.plot(*place, "o" if is_ours else "s", color=colour)
    shift = (6, -9) if name == "kscm" else (6, 2) if name == "MobileNet probe" else (6, -5)  # they lie close
    axes.annotate(name.replace("`", ""), place, shift, textcoords="offset points", color=colour)
axes.set(xscale="log", xlim=(10, 1500), xticks=[10, 30, 100, 300, 1000])
axes.set(xlabel="Seconds to train and test, on two cores", ylabel="Accuracy on Scene-15, %")
axes.xaxis.set_major_formatter(ScalarFormatter())
axes.xaxis.set_minor_formatter(NullFormatter())
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "pictures/accuracy-and-time.png", dpi=110)
