"""The figures' colours. The hues are from Okabe and Ito's palette, and no figure relies on hue alone."""

INK = "#1b2430"
MUTED = "#5a6472"
GREY = "#8a929c"
GRID = "#e3e6ea"
WASH = "#f1f2f4"
WHITE = "#fff"
BLUE = "#0072b2"
ORANGE = "#d55e00"
SKY = "#a5d2ee"
FURTHER_LINES = (GREY, "#009e73", "#cc79a7", INK, "#e69f00", "#56b4e9")
"""For the thin lines behind a blue one and an orange one."""

# From the most negative to the most positive. Lightness carries the size, so it survives grey print.
_SHADES = ("#b84f00", "#e58a45", "#f3bd94", "#fbe6d6", "#f3f4f6", "#dcecf7", "#a5d2ee", "#5aa6d6", "#00649d")
_NEUTRAL = len(_SHADES) // 2


def shade(strength: float) -> str:
    """Return the colour for a strength from -1 (dark orange) through 0 (pale grey) to 1 (dark blue)."""
    clipped = min(max(strength, -1), 1)
    return _SHADES[_NEUTRAL + round(_NEUTRAL * clipped)]


def text_colour_on(background: str) -> str:
    """Return a colour in which text can be read on one of the shades."""
    is_dark = background in (_SHADES[0], _SHADES[-1])
    return WHITE if is_dark else INK
