"""Converts a report's figure from SVG to a vector PDF, for LaTeX."""

import io


def figure_pdf(svg: bytes) -> bytes:
    """Return a one-page PDF of a figure. The same figure always gives the same bytes.

    Args:
        svg: A figure that `pages` drew. Never pass one read from a bundle: the converter trusts its input.

    Raises:
        ValueError: If `svg` is not SVG.
    """
    from reportlab.graphics import renderPDF
    from reportlab.pdfgen.canvas import Canvas
    from svglib.svglib import svg2rlg

    drawing = svg2rlg(io.BytesIO(svg))
    if drawing is None:
        raise ValueError("the figure is not SVG")
    stream = io.BytesIO()
    canvas = Canvas(stream, pagesize=(drawing.width, drawing.height), invariant=True)
    renderPDF.draw(drawing, canvas, 0, 0)
    canvas.save()
    return stream.getvalue()
