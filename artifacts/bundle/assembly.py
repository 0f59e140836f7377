"""From a bundle's contents to a complete bag."""

from prereg.artifacts.bundle.bag import bag_files
from prereg.artifacts.bundle.contents import Bundle, renderer_sha256
from prereg.artifacts.bundle.formats import schema_files
from prereg.artifacts.report.pages import pages


def drawn_files(bundle: Bundle) -> dict[str, bytes]:
    """The files whose bytes depend on the version of the runner."""
    return pages(bundle) | schema_files()


def bag_of(bundle: Bundle) -> dict[str, bytes]:
    """Every file of the bag. The same contents give the same bytes."""
    info = {"Bagging-Date": f"{bundle.state.ledger.entries[-1].time:%Y-%m-%d}"}
    return bag_files(bundle.record_files(renderer_sha256()) | drawn_files(bundle), info)
