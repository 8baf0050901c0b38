"""`bisect` and `diff`. They install releases with pip, so they reach its index."""

import functools
from typing import Any

import attrs
import click
from packaging.version import Version

from seqfuzz.fuzz.campaign.display import Progress
from seqfuzz.fuzz.cli import json_keys, options, run_options
from seqfuzz.fuzz.errors import BadInput, ExitCode
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.replay.releases.bisect import Bisector, Trial, choose_package, with_earlier
from seqfuzz.fuzz.replay.releases.index import PIN, environment_for, parse_version
from seqfuzz.fuzz.replay.releases.upgrade import Comparison
from seqfuzz.fuzz.replay.releases.upgrade_report import upgrade_json, upgrade_lines
from seqfuzz.fuzz.report.facts import releases_words
from seqfuzz.fuzz.store.corpus import Corpus, find_entry, load_corpus, update_entry
from seqfuzz.fuzz.store.entry import Status

_TRIAL_WORDS = {True: ("bad", "red"), False: ("good", "green"), None: ("skipped", "yellow")}


@click.command(epilog=json_keys.BISECT)
@click.argument("finding")
@click.option("--package", metavar="NAME", help="As pip calls it [that of the blamed stage].")
@click.option("--from", "oldest", metavar="VERSION", help="The oldest release to try.")
@click.option("--to", "newest", metavar="VERSION", help="The newest release to try.")
@options.corpus_option
@run_options.limit_options
@run_options.plugin_option
@options.json_option
def bisect(**given: Any) -> None:
    """Find the releases in which FINDING began and was fixed.

    It searches both ways from the recorded release, assumes one run of bad ones, and stores the
    result in the entry. A release is skipped if it has no wheel, cannot run the case or fails in
    another way, and going back the search ends after three of those in a row. The environments are
    kept: see `seqfuzz env`.
    """
    path, entry = find_entry(given["finding"], given["corpus"])
    package = choose_package(entry, given["package"])

    def report(trial: Trial) -> None:
        word, colour = _TRIAL_WORDS[trial.bad]
        reason = "" if trial.bad is False else trial.reason
        line = f"{package.name} {trial.version!s:12} {click.style(f'{word:8}', fg=colour)}{reason}"
        click.echo(line.rstrip(), err=given["as_json"])

    bisector = Bisector(entry, package, run_options.settings_of(given, None), report)
    found = bisector.run(_version(given["oldest"]), _version(given["newest"]))
    found = with_earlier(found, (entry.releases or {}).get(package.module))
    click.secho(releases_words(package.name, found), bold=True, err=given["as_json"])
    update_entry(
        path, lambda e: attrs.evolve(e, releases={**(e.releases or {}), package.module: found})
    )
    if found.first_fixed and entry.status in (Status.NEW, Status.OPEN):
        click.echo(f"Next: seqfuzz mark {entry.id} fixed", err=True)
    if given["as_json"]:
        tried = {
            str(version): {"result": _TRIAL_WORDS[trial.bad][0], "reason": trial.reason}
            for version, trial in sorted(bisector.trials.items())
        }
        named = {"id": entry.id, "package": package.name}
        options.print_json(named | attrs.asdict(found) | {"tried": tried})


def _version(text: str | None) -> Version | None:

    if text is not None and parse_version(text) is None:
        raise BadInput(f"{text!r} is not a version. Write it like 2026.1.0.")
    return None if text is None else parse_version(text)


@click.command(epilog=json_keys.DIFF)
@click.option(
    "--python",
    "pythons",
    metavar="PATH|NAME|PIN",
    multiple=True,
    help="Twice: the old one, then the new. A pin such as openvino==2026.1.0 is installed.",
)
@run_options.campaign_options
@run_options.setting_option
def diff(pythons: tuple[str, ...], **given: Any) -> ExitCode:
    """Say what an upgrade breaks and fixes. It replays and fuzzes both sides.

    The new side is fuzzed for half of --duration, without steering, and the old one then runs the
    same cases. Without --routes, those are the routes whose packages differ. A failure counts only
    if the other side gets that very case right, so a case that both get wrong hides any other
    difference. It is stored under `broke/` or `fixed/` in the run folder, and your corpus is not
    changed. The exit code is 1 if something broke, or if the new side lacks a route of the old.
    """
    if len(pythons) != 2:
        raise BadInput("give --python twice: the old interpreter, then the new one")
    request = run_options.request_of(given, None)
    request = attrs.evolve(request, duration=request.duration and request.duration / 2)
    # Without a corpus in the usual place there is still the fuzzing.
    absent = not request.corpus.exists() and str(request.corpus) == "corpus"
    corpus = Corpus({}, []) if absent else load_corpus([request.corpus])
    if corpus.damaged:
        raise BadInput("\n  ".join(["the corpus cannot be read", *corpus.damaged]))

    def places(python: str) -> Places:
        pin = PIN.fullmatch(python)
        named = environment_for(pin[1], pin[2]).name if pin else python
        return Places(run_options.settings_of(given, named), request.device, request.emulated)

    say = functools.partial(click.echo, err=True)
    comparison = Comparison(request, places(pythons[0]), places(pythons[1]), say)
    with Progress() as progress:
        upgrade = comparison.run(corpus.entries, bool(given["routes"]), progress)
    click.echo("\n".join(upgrade_lines(upgrade)), err=given["as_json"])
    if given["as_json"]:
        options.print_json(upgrade_json(upgrade, request))
    return upgrade.exit_code
