"""Estimates how wide a text is, without reading any font, so that every machine lays a figure out the same way."""

FONT_SIZE = 11
_NARROW_LETTERS = "fijlrt.,:;()[]/ "
_LAST_BEFORE_CJK = "\u2e7f"
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"


def text_width(text: str, size: float = FONT_SIZE) -> float:
    """Return about how many pixels wide Helvetica sets a text at a font size."""
    narrow = sum(map(text.count, _NARROW_LETTERS))
    wide = sum(letter in "mw%" or "A" <= letter <= "Z" or letter > _LAST_BEFORE_CJK for letter in text)
    return size * (0.56 * len(text) - 0.27 * narrow + 0.33 * wide)


def fit_text(text: str, room: float, size: float = FONT_SIZE) -> str:
    """Shorten a text to `room` pixels if need be. The middle goes, since long names tend to differ at their ends."""
    # No letter is wider than the font size, which settles most texts without measuring them.
    if len(text) * size <= room or text_width(text, size) <= room:
        return text
    most_at_each_end = min(len(text) // 2, int(room / size * 2))
    for kept in range(most_at_each_end, 1, -1):
        shortened = text[:kept] + _ELLIPSIS + text[-kept:]
        if text_width(shortened, size) <= room:
            return shortened
    return text[:1] + _ELLIPSIS
