"""The plots. They hold no text of the user's, whose script the font may lack."""

import io
from typing import Any

import cv2
import matplotlib
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from kscm_dask.compute.arrays import Bools, Floats, Pixels
from kscm_dask.diagnostics import metrics
from kscm_dask.features.grid import to_grey
from kscm_dask.images.resize import resize, shown
from kscm_dask.reports.pages import data_url

BLUE, GREY, INK = "#3578cc", "#9aa3af", "#7a8492"  # which show on a light page and on a dark one
STYLE: Any = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
    "svg.hashsalt": "kscm",  # the same results give the same page
}
OVERLAY_SIDE = 512


@matplotlib.rc_context(STYLE)
def calibration_plot(confidence: Floats, right: Bools) -> str:
    """Plot the share of right predictions against the probability that they were given."""
    said, found, counts = metrics.reliability(confidence, right)
    figure = Figure(figsize=(5, 4.4), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    top.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="perfect")
    top.plot(said, found, color=BLUE, linewidth=1, label="this model")
    top.scatter(said, found, 10 + 120 * np.sqrt(counts / counts.sum()), color=BLUE, clip_on=False)
    top.set(xlim=(0, 1.02), ylim=(0, 1.02), ylabel="Share that was right")
    top.yaxis.set_major_formatter(PercentFormatter(1))
    top.legend(frameon=False, loc="upper left")
    bottom.bar(said, counts, 0.03, color=GREY)
    bottom.set(xlabel="Probability that the model gave", ylabel="Count")
    bottom.xaxis.set_major_formatter(PercentFormatter(1))
    for axes in (top, bottom):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(buffer := io.BytesIO(), format="svg", transparent=True, metadata={"Date": None})
    return data_url("svg+xml", buffer.getvalue())


def overlay(pixels: Pixels, heat: Floats) -> Pixels:
    """Tint the grey picture blue where the heat is positive and orange where it is negative."""
    scale = OVERLAY_SIDE / max(pixels.shape[:2])
    height, width = (max(1, round(scale * side)) for side in pixels.shape[:2])
    grey = 0.25 + 0.7 * to_grey(resize(shown(pixels), height, width))[..., None]
    smooth = cv2.resize(cv2.GaussianBlur(heat, (0, 0), 0.6), (width, height), interpolation=cv2.INTER_CUBIC)
    strength = np.clip(smooth / (np.quantile(np.abs(smooth), 0.99) + 1e-12), -1, 1)
    tint = LinearSegmentedColormap.from_list("", ["#ff6a00", "#0a64ff"], N=2)((strength + 1) / 2)[..., :3]
    opacity = 0.75 * np.abs(strength)[..., None]
    return np.asarray(255 * (grey * (1 - opacity) + tint * opacity), np.uint8)
