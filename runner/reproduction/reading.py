"""Decides which settings each file of a reproduction is read with.

The protocol's `data.reading` describes the author's files, so it applies to a file only if that has the very same
bytes. Any other file gets the reviewer's settings. Two things belong to the plan, and hold for every file: an `until`
date, and whether a dataset's file also supplies prices. Frozen files, such as tapes, are always the author's.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from prereg.analysis.panel_run import PanelRun
from prereg.marketdata.readers.data_files import DiskFile, price_files
from prereg.protocol.folder import file_sha256
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.reading import ReadSettings, settings_for

_NO_SETTINGS = ReadSettings()


class Reading:
    """How the files that a reviewer gave for a panel are read.

    Args:
        runs: The bundle's runs, which name the author's files by their hashes.
        panel: The run of the panel.
        paths: The files and folders that were given for it.
        own: The reviewer's settings.
    """

    def __init__(
        self, runs: Sequence[PanelRun], panel: PanelRun, paths: Sequence[Path], own: Sequence[ReadSettings]
    ) -> None:
        self._authors_names = {digest: name for run in runs for digest, name in _files_of(run).items()}
        self._needed = _files_of(panel).keys()
        self._paths = paths
        self._own = tuple(entry for entry in own if entry != _NO_SETTINGS)

    def applied_to(self, protocol: Protocol) -> Protocol:
        """Return the protocol with the `data.reading` that suits these files."""
        if not protocol.data.reading and not self._own:
            return protocol
        data = protocol.data.model_copy(update={"reading": tuple(self._entries(protocol))})
        return protocol.model_copy(update={"data": data})

    @cached_property
    def _hashes(self) -> dict[str, str]:
        """The SHA-256 of each data file, by its name."""
        return {DiskFile(file, path).name: file_sha256(file) for path in self._paths for file in price_files(path)}

    def _entries(self, protocol: Protocol) -> list[ReadSettings]:
        theirs = protocol.data.reading
        known = self._authors_names
        authors = {name: known[digest] for name, digest in self._hashes.items() if digest in known}
        if self._needed and self._needed <= set(self._hashes.values()) and not self._own:
            # These are all the author's files. Others in the same folder may need the author's settings to be opened.
            renamed = {name: original for name, original in authors.items() if name != original}
            return [*theirs, *(_for_file(name, settings_for(original, theirs)) for name, original in renamed.items())]

        datasets = {dataset.file_name for dataset in protocol.datasets.values()}
        cutoffs = [ReadSettings(files=entry.files, until=entry.until) for entry in theirs if entry.until]
        if not authors and not datasets:
            return [*self._own, *cutoffs]

        # A pattern that matches no file on disk is meant for the members of an archive.
        entries = [entry for entry in self._own if not self._matches_a_file(entry)]
        for name in self._hashes:
            settings = settings_for(name, self._own)
            if name in authors:
                settings = settings_for(authors[name], theirs)
            elif name in datasets:
                planned = settings_for(name, theirs).price_column
                settings = settings.model_copy(update={"price_column": planned and (settings.price_column or planned)})
            if settings != _NO_SETTINGS:
                entries.append(_for_file(name, settings))
        return [*entries, *cutoffs]

    def _matches_a_file(self, entry: ReadSettings) -> bool:
        return any(settings_for(name, [entry]) != _NO_SETTINGS for name in self._hashes)


def _files_of(run: PanelRun) -> dict[str, str]:
    """The name of each file that supplied a run's prices or datasets, by its SHA-256."""
    datasets = {dataset.sha256: dataset.file for dataset in run.retrieval.datasets}
    return datasets | {file.sha256: file.name for file in run.retrieval.files}


def _for_file(name: str, settings: ReadSettings) -> ReadSettings:
    return settings.model_copy(update={"files": name})
