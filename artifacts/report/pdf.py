"""A figure as a vector PDF, for LaTeX."""

import io


def figure_pdf(svg: bytes) -> bytes:
    """Convert a figure that `pages` drew, never one read from a bundle. The same figure gives the same bytes."""
    from reportlab.graphics import renderPDF
    from reportlab.pdfgen.canvas import Canvas
    from svglib.svglib import svg2rlg

    drawing, stream = svg2rlg(io.BytesIO(svg)), io.BytesIO()
    if drawing is None:
        raise ValueError("the figure is not SVG")
    canvas = Canvas(stream, pagesize=(drawing.width, drawing.height), invariant=True)
    renderPDF.draw(drawing, canvas, 0, 0)
    canvas.save()
    return stream.getvalue()
