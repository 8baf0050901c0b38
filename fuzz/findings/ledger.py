"""A campaign's view of the corpus: what is known, what was hit, and storing each bug once.

Other campaigns and people may write to the corpus meanwhile, so nothing is written from memory.
"""

import collections
import contextlib
import hashlib
from collections.abc import Mapping
from pathlib import Path

import attrs

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.findings.bundled import bundled_as, with_texts_of
from seqfuzz.fuzz.findings.hits import Basis, Match
from seqfuzz.fuzz.findings.known import is_same_bug
from seqfuzz.fuzz.store.corpus import Corpus, load_corpus, new_path, update_entry
from seqfuzz.fuzz.store.documents import write_document
from seqfuzz.fuzz.store.entry import Entry, Status
from seqfuzz.fuzz.store.entry_files import entry_files
from seqfuzz.fuzz.store.locking import locked
from seqfuzz.fuzz.store.signature import Signature
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.features import ordered
from seqfuzz.strategies.text import counted


@attrs.define
class Finding:
    entry: Entry
    path: Path
    new: bool = False  # Also true of a fixed bug that is back.
    routes: collections.Counter[str] = attrs.field(factory=collections.Counter)  # Their hits.
    explained: int = 0  # Of those hits.
    presumed: int = 0
    bundled: Entry | None = None  # The same bug in seqfuzz's own corpus, if this entry is not that.

    @property
    def hits(self) -> int:
        return self.routes.total()


def read_whole_corpus(folder: Path) -> Corpus:
    with locked(folder):
        corpus = load_corpus([folder])
    if corpus.damaged:
        headline = f"{counted(len(corpus.damaged), 'file')} in {folder} cannot be read"
        advice = "A campaign would report those bugs as new. Mend or remove the files."
        raise BadInput("\n  ".join([headline, *corpus.damaged]) + f"\n{advice}")
    return corpus


class Findings:
    """It passes over the entries of users' models, which stand for a model and not for a bug."""

    def __init__(self, folder: Path) -> None:
        corpus = read_whole_corpus(folder) if folder.is_dir() else Corpus({}, [])
        self._folder, self._seen = folder, set(corpus.entries)
        self._added: set[str] = set()  # The ids that this campaign stored.
        self._all: dict[str, Finding] = {}
        # Only ever appended to, so that a lane can be sent just what it has not seen.
        self.signatures: list[tuple[str, Signature]] = []
        # A bug that is still open comes before a fixed one that would explain the same failure.
        order = (Status.OPEN, Status.DUPLICATE, Status.IGNORED, Status.FIXED, Status.NEW)
        for path, entry in sorted(corpus.entries.items(), key=lambda e: order.index(e[1].status)):
            if not entry.origin:
                self._all.setdefault(entry.id, Finding(entry, path))
        for finding in sorted(self._all.values(), key=lambda f: f.entry.status is Status.FIXED):
            self._teach(finding.entry)

    @property
    def hit(self) -> list[Finding]:
        found = (finding for finding in self._all.values() if finding.hits)
        return sorted(found, key=lambda finding: (not finding.new, finding.entry.title))

    @property
    def entries(self) -> list[Entry]:
        return [finding.entry for _, finding in sorted(self._all.items())]

    def count_hit(
        self, match: Match, route: str, verdict: Verdict, versions: dict[str, str]
    ) -> Finding:
        met = self._all[match.id]
        finding = self._original_of(met)
        finding.routes[route] += 1
        finding.explained += match.basis is Basis.EXPLAINED
        finding.presumed += match.basis is Basis.PRESUMED
        self._list_route(finding, route, verdict)
        if finding.entry.status is Status.FIXED:
            finding.new |= not any(f.entry.predates_fix(versions) for f in (finding, met))
        if finding.hits == 1:
            self._look_up(finding)
        return finding

    def add(self, entry: Entry) -> tuple[Finding, bool]:
        """Store the entry unless its bug has one already. Return the bug, and whether it was."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with locked(self._folder):
            self._learn_from_others()
            if (known := self._same_bug(entry)) is None:
                known = self._store(self._with_own_id(entry))
                if known.entry.status is not Status.DUPLICATE:
                    return known, True
                known.routes.clear()
        if not known.entry.shrunk and entry.shrunk:
            self._finish(known, entry)
        match = Match(known.entry.id, Basis.PRESUMED)
        return self.count_hit(match, entry.route, entry.failure.verdict, entry.versions), False

    @property
    def unfinished(self) -> list[Entry]:
        entries = (finding.entry for finding in self._all.values())
        return [e for e in entries if not e.shrunk and e.status in (Status.NEW, Status.OPEN)]

    def finish(self, identifier: str, result: Entry | str) -> Finding:
        """Shrinking an unfinished entry gave this better one, or the id of the bug that it is."""
        ours = self._all[identifier]
        if isinstance(result, Entry):
            others = (f for f in self._all.values() if f is not ours and f.entry.shrunk)
            same = next(
                (f for f in others if is_same_bug(f.entry.signature, result.signature)), None
            )
            if same is None:
                self._finish(ours, result)
                if (same := self._other_form_of(ours.bundled, but=ours)) is None:
                    return ours
            result = same.entry.id
        original = self._original_of(self._all[result])
        if original is not ours and ours.entry.status is Status.NEW:
            duplicate = {"status": Status.DUPLICATE, "duplicate_of": original.entry.id}
            with contextlib.suppress(BadInput):
                ours.entry = update_entry(ours.path, lambda e: attrs.evolve(e, **duplicate))  # type: ignore[arg-type]
                original.routes += ours.routes
                ours.routes.clear()
        return original

    def take_over(
        self, identifier: str, hits: Mapping[str, int], new: Entry | None
    ) -> Finding | None:
        """Count the hits of an earlier run, to which the bug was `new` if that entry is given.

        Return None if the corpus lacks a bug that the run knew.
        """
        if new:
            finding, is_stored = self.add(new)
            finding.routes[new.route] -= 1  # That hit is among `hits`.
            finding.presumed -= not is_stored
            finding.new |= finding.entry.status in (Status.NEW, Status.FIXED)
        elif identifier in self._all:
            finding = self._original_of(self._all[identifier])
        else:
            return None
        finding.routes += collections.Counter(hits)
        self._look_up(finding)
        return finding

    def _original_of(self, finding: Finding) -> Finding:
        for _ in self._all:  # Files that were edited by hand can form a circle.
            entry = finding.entry
            if entry.status is not Status.DUPLICATE or entry.duplicate_of not in self._all:
                break
            finding = self._all[entry.duplicate_of]
        return finding

    def _teach(self, entry: Entry) -> None:
        if entry.shrunk:  # Until then, most of its trigger is there by chance.
            self.signatures.append((entry.id, entry.signature))

    def _learn_from_others(self) -> None:
        """What another campaign has stored since this one began is new to this one too."""
        paths = [path for path in entry_files(self._folder) if path not in self._seen]
        for path, entry in load_corpus(paths).entries.items():
            self._seen.add(path)
            if entry.id not in self._all and not entry.origin:
                self._all[entry.id] = Finding(entry, path, new=entry.status is Status.NEW)
                self._teach(entry)

    def _with_own_id(self, entry: Entry) -> Entry:
        """Two bugs can have one message or one trigger, and so one id."""
        rest = [entry.signature.diagnosis, *ordered(entry.features), *ordered(entry.spared_by)]
        while entry.id in self._all:
            salted = hashlib.sha256(" ".join([entry.id, *rest]).encode())
            entry = attrs.evolve(entry, id=salted.hexdigest()[:8])
        return entry

    def _same_bug(self, entry: Entry) -> Finding | None:
        found = entry.signature
        for known in self._all.values():
            old = known.entry
            if old.shrunk and is_same_bug(old.signature, found):
                return known
            # Time may also have run out before a stage was blamed.
            place = {"stage": entry.stage, "via": entry.via} if old.route == entry.route else {}
            if not old.shrunk and is_same_bug(found, attrs.evolve(old.signature, **place)):  # type: ignore[arg-type]
                return known
        return None

    def _other_form_of(self, bundled: Entry | None, but: Finding | None = None) -> Finding | None:
        """An entry of the bug that seqfuzz's own corpus has as `bundled`, in any of its forms."""
        for other in self._all.values() if bundled else ():
            is_live = other.entry.shrunk and other.entry.status in (Status.NEW, Status.OPEN)
            if is_live and other is not but and bundled_as(other.entry) is bundled:
                return other
        return None

    def _store(self, entry: Entry) -> Finding:
        bundled = bundled_as(entry)
        entry = with_texts_of(bundled, entry) if bundled else entry
        if entry.shrunk and (other := self._other_form_of(bundled)):
            entry = attrs.evolve(entry, status=Status.DUPLICATE, duplicate_of=other.entry.id)
        write_document(path := new_path(self._folder, entry), entry)
        finding = Finding(entry, path, True, collections.Counter([entry.route]), bundled=bundled)
        self._all[entry.id] = finding
        self._seen.add(path)
        self._teach(entry)
        self._added.add(entry.id)
        return finding

    def _look_up(self, finding: Finding) -> None:
        if finding.entry.status is Status.NEW:
            finding.bundled = bundled_as(finding.entry)

    def _finish(self, known: Finding, better: Entry) -> None:
        """An earlier campaign ran out of time on this bug."""
        known.bundled = bundled = bundled_as(better)

        def improved(old: Entry) -> Entry:
            entry = better.in_place_of(old)
            return with_texts_of(bundled, entry) if bundled and entry is not old else entry

        with contextlib.suppress(BadInput):  # Someone is editing the file, or has removed it.
            known.entry = update_entry(known.path, improved)
            self._teach(known.entry)

    def _list_route(self, finding: Finding, route: str, verdict: Verdict) -> None:
        """List the routes that hit an entry of this campaign's. Older files stay as they are."""
        listed = finding.entry.routes.get(route, Verdict.AGREE).is_failure
        if finding.entry.id in self._added and not listed:
            with contextlib.suppress(BadInput):
                finding.entry = update_entry(
                    finding.path, lambda e: attrs.evolve(e, routes=e.routes | {route: verdict})
                )
