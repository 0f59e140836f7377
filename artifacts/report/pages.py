"""Draws a bundle's pages."""

from collections.abc import Mapping

from prereg.artifacts.bundle import Bundle
from prereg.artifacts.sheet import Sheet


def pages(bundle: Bundle) -> dict[str, bytes]:
    return {"report.html": b"", "README.md": b""}


def misquoted(report: bytes, sheets: Mapping[str, Sheet]) -> list[str]:
    return []
