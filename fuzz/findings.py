"""A campaign's view of the corpus: what is known, what was hit, and storing each bug once."""

import collections
from pathlib import Path

import attrs

from seqfuzz.fuzz.entry import Entry, Status
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.signature import Signature
from seqfuzz.fuzz.store import entry_path, load_corpus, remove_document, write_document
from seqfuzz.fuzz.text import counted
from seqfuzz.oracles.verdict import Verdict


@attrs.define
class Finding:
    entry: Entry
    path: Path
    new: bool = False  # Also true of a fixed bug that is back.
    routes: collections.Counter[str] = attrs.field(factory=collections.Counter)  # Their hits.
    absorbed: list[str] = attrs.field(factory=list)  # Ids of narrower entries of the same bug.

    @property
    def hits(self) -> int:
        return self.routes.total()


class Findings:
    def __init__(self, folder: Path, merged_folder: Path) -> None:
        corpus = load_corpus([folder])
        if corpus.damaged:
            headline = f"{counted(len(corpus.damaged), 'file')} in {folder} cannot be read"
            advice = "A campaign would report those bugs as new. Mend or remove the files."
            raise BadInput("\n  ".join([headline, *corpus.damaged]) + f"\n{advice}")
        self._folder, self._merged_folder = folder, merged_folder
        self._added: set[str] = set()
        self._merged: dict[str, str] = {}  # Lanes go on counting hits under the old ids.
        self._all = {entry.id: Finding(entry, path) for path, entry in corpus.entries.items()}
        # Only ever appended to, so that a lane can be sent just what it has not seen. A bug that
        # is still open comes before a fixed one that would explain the same failure.
        by_status = sorted(corpus.entries.values(), key=lambda e: e.status is Status.FIXED)
        self.signatures: list[tuple[str, Signature]] = [
            (entry.id, entry.signature)
            for entry in by_status
            if entry.shrunk  # The next failure finishes any other.
        ]

    @property
    def hit(self) -> list[Finding]:
        found = (finding for finding in self._all.values() if finding.hits)
        return sorted(found, key=lambda finding: (not finding.new, finding.entry.title))

    def count_hit(self, identifier: str, route: str, versions: dict[str, str]) -> None:
        while identifier in self._merged:
            identifier = self._merged[identifier]
        finding = self._all[identifier]
        finding.routes[route] += 1
        self._list_routes(finding)
        if finding.entry.status is Status.FIXED and not finding.entry.affects(versions):
            finding.new = True

    def add(self, entry: Entry) -> Finding | None:
        """Store the entry and return it, unless its bug has one already."""
        signature = entry.signature
        for known in self._all.values():
            old = known.entry
            # Time may also have run out before a stage was blamed.
            reblamed = attrs.evolve(old.signature, stage=entry.stage, via=entry.via)
            unfinished = reblamed if old.route == entry.route else old.signature
            if not old.shrunk and entry.shrunk and signature.covers(unfinished):
                # An earlier campaign ran out of time on this bug. Keep what people wrote on it.
                title = entry.title if old.title == old.signature.title else old.title
                better = attrs.evolve(
                    entry, id=old.id, title=title, status=old.status, note=old.note
                )
                self._store(better, known.path)
                known.entry = better
            elif not old.signature.covers(signature) and old.id != entry.id:
                continue
            self.count_hit(old.id, entry.route, entry.versions)
            return None
        path = entry_path(self._folder, entry)
        self._store(entry, path)
        self._all[entry.id] = Finding(entry, path, True, collections.Counter([entry.route]))
        self._absorb_narrower(self._all[entry.id])
        self._added.add(entry.id)
        self._list_routes(self._all[entry.id])
        return self._all[entry.id]

    def _list_routes(self, finding: Finding) -> None:
        """List the routes that hit an entry of this campaign's. Older files stay as they are."""
        entry = finding.entry
        unlisted = [r for r in finding.routes if not entry.routes.get(r, Verdict.AGREE).is_failure]
        if unlisted and entry.id in self._added:
            routes = entry.routes | dict.fromkeys(unlisted, entry.failure.verdict)
            finding.entry = attrs.evolve(entry, routes=routes)
            write_document(finding.path, finding.entry)

    def _absorb_narrower(self, finding: Finding) -> None:
        """Take back this campaign's entries that would have been hits, had they come later."""
        for narrower in [self._all[identifier] for identifier in self._added]:
            if finding.entry.signature.covers(narrower.entry.signature):
                write_document(self._merged_folder / narrower.path.name, narrower.entry)
                remove_document(narrower.path)
                finding.routes += narrower.routes
                finding.absorbed.append(narrower.entry.id)
                self._merged[narrower.entry.id] = finding.entry.id
                self._added.remove(narrower.entry.id)
                del self._all[narrower.entry.id]

    def _store(self, entry: Entry, path: Path) -> None:
        write_document(path, entry)
        self.signatures.append((entry.id, entry.signature))
