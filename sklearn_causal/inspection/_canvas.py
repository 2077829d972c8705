"""What the Displays share: colours, axes, legends, and text that fits and is drawn as typed."""

import textwrap
from typing import Any

# Okabe and Ito's palette, which survives the common kinds of colour blindness.
BLUE, VERMILION = "#0072B2", "#D55E00"
COLOURS = [BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
GREY, PALE = "#555555", "#BBBBBB"
DASHES = ["-", "--", "-.", ":"]

# Otherwise a pair of dollar signs in a name would start a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}

_LETTER_WIDTH = 0.55  # of an average letter, as a share of the font's size
_SMALL = 8.3  # matplotlib's "small" font, in points
_NARROW = 4  # axes of fewer inches have no room for a legend beside or inside them


def line_style(k: int) -> dict[str, Any]:
    """Return the k-th line's colour, and dashes that tell it apart in greyscale too."""
    return {"color": COLOURS[k % len(COLOURS)], "linestyle": DASHES[k % len(DASHES)]}


def time_label(unit: str | None) -> str:
    """Return the label of a time axis."""
    return "Time since the treatment decision" + (f" ({unit})" if unit else "")


def percent(level: float) -> str:
    """Format a confidence level without rounding it."""
    return f"{100 * level:g}%"


def one_of(table: Any, name: str, labels: Any, wanted: Any) -> Any:
    """Return the rows of a table that have the label wanted, which may be None if all have one."""
    found = labels.unique().tolist()
    if len(found) > 1 if wanted is None else wanted not in found:
        more = f" and {len(found) - 5:,} more" if len(found) > 5 else ""
        raise ValueError(f"Choose one {name}= to draw. The table has {found[:5]}{more}.")
    return table if wanted is None else table[labels.isin([wanted]).to_numpy()]


def wrapped(text: Any, room: float, size: float = 10, max_lines: int = 4) -> str:
    """Break text in a font of this size into lines that fit `room` inches.

    A paragraph that is still too long loses its middle, since names often differ only at the end.
    """
    width = max(int(72 * room / (_LETTER_WIDTH * size)), 10)
    lines = []
    for paragraph in str(text).split("\n"):
        own = textwrap.wrap(paragraph, width)
        if len(own) > max_lines:
            rest, half = " ".join(own[max_lines - 1 :]), (width - 1) // 2
            own[max_lines - 1 :] = [f"{rest[:half]}…{rest[-half:]}"]
        lines += own
    return "\n".join(lines)


def inches(ax: Any) -> Any:
    """Return the width and the height of some axes."""
    return ax.bbox.size / ax.figure.dpi


def move_legend_below(ax: Any) -> None:
    """Hang the legend under the horizontal axis and its label, if the axes are narrow."""
    from matplotlib.transforms import ScaledTranslation

    if inches(ax)[0] < _NARROW:
        lines = len(ax.get_xlabel().splitlines())
        down = ScaledTranslation(0, -0.17 * (lines + 1.5) * (lines > 0), ax.figure.dpi_scale_trans)
        ax.get_legend().set(loc="upper center", frame_on=False)
        ax.get_legend().set_bbox_to_anchor((0.5, 0), ax.transAxes + down)


class Display:
    """Holds the axes and the figure, once drawn."""

    ax_: Any
    figure_: Any

    def _axes(self, ax: Any, x_label: str, y_label: str, title: str = "") -> Any:
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots(figsize=(7.2, 4.6), layout="constrained")[1]
        width, height = inches(ax)
        ax.set_xlabel(wrapped(x_label, width), **LITERAL)
        ax.set_ylabel(wrapped(y_label, height), **LITERAL)
        if title:
            ax.set_title(wrapped(title, width, size=12), **LITERAL)
        ax.spines[["top", "right"]].set_visible(False)
        self.ax_, self.figure_ = ax, ax.figure
        return ax

    def _name_rows(self, rows: Any, names: Any, x_label: str) -> None:
        """Name the rows in up to two fifths of the width, and fit the other text to the rest."""
        ax, (width, height) = self.ax_, inches(self.ax_)
        max_lines = max(int(72 * height / (1.5 * _SMALL * len(names))), 1)
        labels = [wrapped(name, 0.4 * width, _SMALL, max_lines) for name in names]
        ax.set_yticks(rows, labels, fontsize="small", **LITERAL)
        ax.xaxis.label.set_text(wrapped(x_label, 0.7 * width))
        ax.title.set_text(wrapped(ax.get_title(), 0.7 * width, size=12))

    def _legend(self, entries: list[tuple[Any, str]], movable: bool = True, **options: Any) -> None:
        """Draw a legend. If it is `movable`, it goes below axes that are too narrow to hold it."""
        width = inches(self.ax_)[0]
        room = width * (0.4 if "bbox_to_anchor" in options else 0.6)
        if width < _NARROW:
            options["ncols"], room = 1, 0.8 * width
        # The labels go in afterwards, as matplotlib may hide one that starts with an underscore.
        handles = [handle for handle, _ in entries]
        legend = self.ax_.legend(
            handles, ["?"] * len(entries), fontsize="small", title_fontsize="small", **options
        )
        for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
            text.set(text=wrapped(label, room, _SMALL, max_lines=2), **LITERAL)
        if movable:
            move_legend_below(self.ax_)
