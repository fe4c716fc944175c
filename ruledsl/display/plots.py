"""ROC and calibration curves, drawn with matplotlib."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ruledsl.diagnostics import Diagnostic, RuleError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ruledsl.arrays.types import Floats

_MOST_LABELS = 12


class Curve(NamedTuple):
    label: str
    x: Floats
    y: Floats


def roc_and_calibration(title: str, roc: Sequence[Curve], calibration: Sequence[Curve]) -> Figure:
    """Two panels, each with the diagonal: chance in the first, and perfection in the second."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        hint = "pip install 'ruledsl[plot]'"
        raise RuleError(Diagnostic("missing-extra", "a plot needs matplotlib", hint=hint)) from None

    figure = Figure(figsize=(10, 5.2), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = (
        (roc, "", "ROC curve", "false positive rate", "true positive rate"),
        (calibration, "o", "Calibration", "predicted probability", "observed rate"),
    )
    for place, (curves, marker, name, across, up) in enumerate(panels, 1):
        axes = figure.add_subplot(1, 2, place, title=name, xlabel=across, ylabel=up)
        axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
        axes.grid(alpha=0.3)
        lines = [axes.plot(curve.x, curve.y, marker=marker)[0] for curve in curves]
        if 0 < len(curves) <= _MOST_LABELS:
            labels = [curve.label.replace("$", r"\$") for curve in curves]
            axes.legend(lines, labels, loc="upper left" if marker else "lower right")
    return figure
