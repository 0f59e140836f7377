"""Builds small pieces of HTML. A plain string is always escaped, so an author's words can never become markup."""

from markupsafe import Markup, escape

from prereg.artifacts.report.cells import Quote

Words = str | Quote
"""Anything that a page can show: plain text, `Markup`, or a quoted cell."""


def html(template: str, *values: object) -> Markup:
    """Fill the `{}` of our own markup with values, escaping each one that is not markup itself."""
    return Markup(template.format(*map(escape, values)))


def badge(word: Words) -> Markup:
    """Return an evidence label or a verdict as a badge. The word is also the CSS class that colours it."""
    text = word.text if isinstance(word, Quote) else word
    css_class = text if text.isascii() and text.isalpha() else ""
    return html('<b class="badge {}">{}</b>', css_class, word)


def breakable(name: str) -> Markup:
    """Return a name that may wrap after each underscore."""
    return Markup(str(escape(name)).replace("_", "_<wbr>"))
