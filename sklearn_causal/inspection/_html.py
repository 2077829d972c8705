"""An analysis as text or HTML. Every name in it is the user's, so all of it is escaped."""

from html import escape
from typing import Any

import pandas as pd


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def as_text(parts: list[Any]) -> str:
    """Join paragraphs and tables."""
    return "\n\n".join(
        part.to_string(float_format=_number) if isinstance(part, pd.DataFrame) else part
        for part in parts
    )


def as_html(parts: list[Any]) -> str:
    """Join paragraphs and tables, of which the first is the title."""
    title, *rest = parts
    body = [
        part.to_html(float_format=_number, escape=True, border=0, na_rep="")
        if isinstance(part, pd.DataFrame)
        else f"<p>{escape(part)}</p>"
        for part in rest
    ]
    # These classes keep MathJax from reading a pair of dollar signs as a formula.
    start = '<div class="tex2jax_ignore mathjax_ignore">'
    return "\n".join([start, f"<p><strong>{escape(title)}</strong></p>", *body, "</div>"])
