"""From a bundle's contents to every file of its bag."""

from prereg.artifacts.bundle.bag import bag_files
from prereg.artifacts.bundle.contents import INDEX, Bundle, Index
from prereg.artifacts.bundle.formats import schema_files
from prereg.artifacts.methods import current_methods
from prereg.artifacts.report.pages import pages
from prereg.protocol.source_hash import source_sha256


def drawn_files(bundle: Bundle) -> dict[str, bytes]:
    """The report, its figures, the README and the schemas. Any release may draw them in another way."""
    return pages(bundle) | schema_files()


def bag_of(bundle: Bundle) -> dict[str, bytes]:
    """Every file of the bag, by its path. The same contents and the same release give the same bytes."""
    index = Index(
        format=2,
        runs=bundle.run_names,
        daily_series=bundle.daily_series,
        renderer_sha256=source_sha256(),
        methods=current_methods(),
        withheld=bundle.withheld,
    )
    payload = {
        INDEX: index.model_dump_json(indent=2).encode() + b"\n",
        **bundle.record_files(),
        **{path: sheet.content() for path, sheet in bundle.tables_by_path().items()},
        **drawn_files(bundle),
    }
    last_entry = bundle.state.ledger.entries[-1]
    return bag_files(payload, {"Bagging-Date": f"{last_entry.time:%Y-%m-%d}"})
