"""The price files that one run may read, and the checks that they are the right ones.

A panel (one universe of assets) reads the files that were given for it with `--data`. If none were given, it reads the
pinned files: those in the study's folder whose hashes were recorded when the protocol was frozen.
"""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from prereg.marketdata.readers.catalog import Catalog, read_disk_files
from prereg.marketdata.readers.data_files import DiskFile, price_files
from prereg.marketdata.sources.dataset_files import names_without_prices, price_pins
from prereg.protocol.errors import DataError, IntegrityError, UsageError
from prereg.protocol.file_names import recorded_path
from prereg.protocol.spec.data import RateCash
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.sources import FileSource


class PriceFiles:
    """Finds and reads each panel's files. A set of files is read once, however many panels it serves.

    Args:
        protocol: Says how ambiguous files are to be read, and which symbols are interest rates.
        folder: The study's folder.
        given: For every panel, the files or folders that were given with `--data`. There may be none.
        pinned: The SHA-256 of each pinned file, by its path from `folder`.
    """

    def __init__(
        self, protocol: Protocol, folder: Path, given: Mapping[str, tuple[Path, ...]], pinned: Mapping[str, str]
    ) -> None:
        self._without_prices = names_without_prices(protocol)
        self._with_datasets = given
        self.given = {panel: tuple(filter(self._has_prices, paths)) for panel, paths in given.items()}
        self.pinned = price_pins(protocol, pinned)
        self._protocol = protocol
        self._folder = folder
        self._catalogs: dict[tuple[Path, ...], Catalog] = {}

    def all_given(self) -> list[Path]:
        """Every path that was given with `--data`, resolved and sorted."""
        return sorted({path.resolve() for paths in self._with_datasets.values() for path in paths})

    def catalog(self, panel: str) -> Catalog:
        """Every series in the panel's files."""
        paths = self.given[panel]
        if paths not in self._catalogs:
            given = [DiskFile(file, path) for path in paths for file in self._price_files(path, self.pinned)]
            files = given or [self._pinned_file(name) for name in self.pinned]
            panels = self._protocol.panels.values()
            rates = [each.cash.symbol for each in panels if isinstance(each.cash, RateCash)]
            self._catalogs[paths] = read_disk_files(files, self._protocol.data.reading, rates)
        return self._catalogs[paths]

    def release(self) -> None:
        """Free the memory of the files that were read."""
        self._catalogs.clear()
        # Arrow would otherwise keep it for its own later use.
        pa.default_memory_pool().release_unused()

    def check_available(self, panel: str) -> None:
        """Refuse a panel that was given no files, unless pinned files exist and are all in place."""
        if self.given[panel]:
            return
        if not self.pinned:
            raise UsageError(f"Panel {panel} takes its prices from files.", "Give them with --data PATH.")
        for name in self.pinned:
            if not recorded_path(self._folder, name).is_file():
                raise DataError(f"The pinned price file {name} is absent.", "Put it back, or give it with --data.")

    def check_not_frozen(self, frozen: Mapping[str, bytes]) -> None:
        """Refuse a given file that has the same content as one of the study's frozen files.

        A strategy's code can open frozen files, so it would see the future. Bundles would also publish the prices.
        """
        frozen_sizes = {len(content) for content in frozen.values()}
        files = [file for path in self.all_given() for file in price_files(path)]
        for file in files:
            if file.stat().st_size not in frozen_sizes:
                continue
            content = file.read_bytes()
            for name, frozen_content in frozen.items():
                if content == frozen_content:
                    supplied = "dataset" if file.name in self._without_prices else "prices"
                    raise DataError(
                        f"{file} is frozen with the study as {name}, so it cannot also supply the {supplied}.",
                        "A strategy gets data from `history` alone. Amend the protocol to leave the file out.",
                    )

    def used_in_place_of_pinned(self, panel: str, used_sha256: Iterable[str]) -> bool:
        """Whether the study pins files, and the panel's prices came from others that were given in their place.

        Args:
            panel: The panel whose prices were read.
            used_sha256: The hashes of the files that supplied them.

        Raises:
            IntegrityError: A pinned file in the study's folder does not have its recorded hash.
            DataError: Some of the pinned files were given, but not all of them under their own names.
        """
        if not self.pinned:
            return False
        if set(used_sha256) <= set(self.pinned.values()):
            self._check_all_pinned_are_present(self.catalog(panel))
            return False
        if not self.given[panel]:
            raise IntegrityError(
                "A pinned price file changed while the study was running.", "Restore it, and run again."
            )
        return True

    def _has_prices(self, path: Path) -> bool:
        """Whether a given path stands for anything but datasets."""
        return not self._without_prices or bool(self._price_files(path, ()))

    def _price_files(self, path: Path, pinned: Collection[str]) -> list[Path]:
        return [file for file in price_files(path, pinned) if file.name not in self._without_prices]

    def _pinned_file(self, name: str) -> DiskFile:
        """Return a pinned file, with the folder that the protocol pins it by, below which any partitions begin."""
        path = recorded_path(self._folder, name)
        source = self._protocol.data.source
        for entry in source.pinned if isinstance(source, FileSource) else ():
            if path.is_relative_to(self._folder / entry):
                return DiskFile(path, self._folder / entry)
        return DiskFile(path, path)

    def _check_all_pinned_are_present(self, catalog: Catalog) -> None:
        """Leaving out one pinned file, or swapping the names of two, would give other prices under the same hashes."""
        if len(self.pinned) == 1:
            return
        present = {(file.name, digest) for file, digest in catalog.digests.items()}
        for name, digest in self.pinned.items():
            if (self._pinned_file(name).name, digest) not in present:
                raise DataError(
                    f"The files given are pinned ones, but {name} is not among them under its own name.",
                    "Give every pinned file, named as it was at the freeze.",
                    "only some of the pinned files were given",
                )
