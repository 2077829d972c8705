"""What the Displays share: colours, axes, and text that is drawn as it was typed."""

from typing import Any

# Okabe and Ito's palette, which survives the common kinds of colour blindness.
BLUE, VERMILION = "#0072B2", "#D55E00"
COLOURS = [BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
GREY, PALE = "#555555", "#BBBBBB"
DASHES = ["-", "--", "-.", ":"]

# Otherwise a pair of dollar signs in a name would start a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}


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
        raise ValueError(f"Choose one {name}= of the table's, which begin {found[:5]}.")
    return table if wanted is None else table[labels.isin([wanted]).to_numpy()]


class Display:
    """Holds the axes and the figure, once drawn."""

    ax_: Any
    figure_: Any

    def _axes(self, ax: Any, x_label: str, y_label: str) -> Any:
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots(figsize=(7.2, 4.6), layout="constrained")[1]
        ax.set_xlabel(x_label, **LITERAL)
        ax.set_ylabel(y_label, **LITERAL)
        ax.spines[["top", "right"]].set_visible(False)
        self.ax_, self.figure_ = ax, ax.figure
        return ax

    def _legend(self, entries: list[tuple[Any, str]], **options: Any) -> None:
        # The labels go in afterwards, as matplotlib may hide one that starts with an underscore.
        handles = [handle for handle, _ in entries]
        legend = self.ax_.legend(
            handles, ["?"] * len(entries), fontsize="small", title_fontsize="small", **options
        )
        for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
            text.set(text=label, **LITERAL)
