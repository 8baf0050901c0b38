"""In which releases of a package an entry's bug began and ended."""

from collections.abc import Callable

import attrs
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from seqfuzz.fuzz.errors import BadInput, CannotRun
from seqfuzz.fuzz.findings.confirm import FRESH_TRIES
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.replay.releases.index import environment_for, parse_version, releases_of
from seqfuzz.fuzz.replay.releases.search import edge
from seqfuzz.fuzz.replay.rerun import Bug, bug_in, happened, run_again
from seqfuzz.fuzz.reproducers.script import route_of
from seqfuzz.fuzz.store.entry import Bisection, Entry
from seqfuzz.oracles.availability import distribution, distribution_on
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.route import Route
from seqfuzz.strategies.text import clipped, listed, one_line


@attrs.frozen
class Package:
    name: str  # For pip.
    module: str


@attrs.frozen
class Trial:
    version: Version
    bad: bool | None  # None if the release was skipped.
    reason: str


def choose_package(entry: Entry, given: str | None) -> Package:
    """By default that of the blamed stage. Only a package of the route is ever installed."""
    route = route_of(entry)
    packages = [Package(distribution_on(m, route, entry.gpu_only), m) for m in route.packages]
    choices = f"The route {route.name} uses {listed(package.name for package in packages)}."
    if given is not None:
        name = canonicalize_name(given.strip())
        plain = name.removesuffix("-cpu").removesuffix("-gpu")
        builds = [p for p in packages if plain == distribution(p.module)]
        if not builds:
            raise BadInput(f"{given!r} is not a package of this finding. {choices}")
        # The CPU build cannot run a finding on CUDA, so the plain name means the build that can.
        return builds[0] if name == plain else Package(name, builds[0].module)
    blamed = {m.partition(".")[0] for s in route.stages if s.name == entry.stage for m in s.modules}
    named = [p for p in packages if distribution(p.module) == entry.stage]
    candidates = named or [p for p in packages if p.module in blamed] or packages
    if len(candidates) > 1:
        raise BadInput(f"name the package with --package. {choices}")
    return candidates[0]


def with_earlier(found: Bisection, earlier: Bisection | None) -> Bisection:
    """A search of a narrow range keeps the ends that an earlier one found outside it."""
    if earlier is None or not earlier.includes(found.first_bad):
        return found
    first, last = parse_version(earlier.first_bad), parse_version(earlier.last_bad)
    if not found.last_good and first and first <= Version(found.first_bad):
        found = attrs.evolve(found, first_bad=earlier.first_bad, last_good=earlier.last_good)
    if not found.first_fixed and last and last >= Version(found.last_bad):
        found = attrs.evolve(found, last_bad=earlier.last_bad, first_fixed=earlier.first_fixed)
    return found


@attrs.define
class Bisector:
    entry: Entry
    package: Package
    settings: WorkerSettings
    report: Callable[[Trial], None]
    trials: dict[Version, Trial] = attrs.field(factory=dict)

    def run(self, oldest: Version | None, newest: Version | None) -> Bisection:
        route = route_of(self.entry)
        releases = [
            version
            for version in releases_of(self.package.name, self.settings.python_for(route))
            if (oldest or version) <= version <= (newest or version) and self._suits(route, version)
        ]
        if not releases:
            raise BadInput(f"{self.package.name} has no release in that range for {route.name}")
        start = releases.index(self._first_bad_one(releases))
        last_bad, first_fixed = edge(releases[start:], self._is_bad, far_end_first=True)
        first_bad, last_good = edge(releases[start::-1], self._is_bad, far_end_first=False)
        skipped = sorted(
            version
            for version, trial in self.trials.items()
            if trial.bad is None and (last_good or version) <= version <= (first_fixed or version)
        )
        good = str(last_good or ""), str(first_fixed or "")
        return Bisection(str(first_bad), str(last_bad), *good, tuple(map(str, skipped)))

    def _suits(self, route: Route, version: Version) -> bool:
        wanted = (Requirement(text) for stage in route.stages for text in stage.versions)
        return all(version in w.specifier for w in wanted if w.name == self.package.module)

    def _first_bad_one(self, releases: list[Version]) -> Version:
        """The recorded release, or else its neighbours, since that may be somebody's own build."""
        recorded = parse_version(self.entry.versions.get(self.package.module, "")) or releases[-1]
        older, newer = (
            [v for v in releases if v <= recorded],
            [v for v in releases if v >= recorded],
        )
        for version in dict.fromkeys([*older[-1:], *newer[:1], releases[-1], releases[0]]):
            if self._is_bad(version):
                return version
        tried = listed(map(str, self.trials))
        if all(trial.bad is None for trial in self.trials.values()):
            raise BadInput(f"{self.package.name} {tried} could not be judged, so nothing is known")
        raise BadInput(
            f"the bug does not show here with {self.package.name} {tried}, so there is nothing to "
            "bisect. It may need other hardware, or other versions of the other packages."
        )

    def _is_bad(self, version: Version) -> bool | None:
        if version not in self.trials:
            try:
                bad, reason = self._judge(version)
            except (BadInput, CannotRun, HarnessFault) as error:
                bad, reason = None, str(error)
            self.trials[version] = Trial(version, bad, clipped(one_line(reason), 200))
            self.report(self.trials[version])
        return self.trials[version].bad

    def _judge(self, version: Version) -> tuple[bool | None, str]:
        entry, base = self.entry, self.settings.python_for(route_of(self.entry))
        try:
            python = str(environment_for(self.package.name, str(version), base).python)
        except BadInput as error:
            return None, f"it cannot be installed: {str(error).splitlines()[-1]}"
        settings = attrs.evolve(
            self.settings, python=python, legacy_python=None, tensorflow_python=None
        )
        with Runner(settings) as runner:
            places = Places(settings)
            target = places.of(entry, runner, route_of(entry)).target
            imported = runner.worker(target).versions().get(self.package.module, "")
            if (found := parse_version(imported)) and found.release[:2] != version.release[:2]:
                return None, f"its environment imports version {imported}"
            for _ in range(FRESH_TRIES if entry.flaky else 1):
                outcome = run_again(entry, places, runner).outcome
                if (bug := bug_in(entry, outcome)) is Bug.PRESENT:
                    return True, happened(outcome)
        if bug is Bug.ABSENT:
            return False, happened(outcome)
        return None, f"it cannot run the case, or fails in another way ({happened(outcome)})"
