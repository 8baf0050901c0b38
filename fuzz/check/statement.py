"""What a check compared, how, and with what result: the part of its report that stands alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seqfuzz.fuzz.check.preparation import CheckPlan
from seqfuzz.fuzz.check.progress import CheckTally
from seqfuzz.fuzz.errors import ExitCode
from seqfuzz.fuzz.installation.model_files import for_storing
from seqfuzz.fuzz.report.user_model_words import interface_words, match_words, source_words
from seqfuzz.fuzz.store.entry import this_hardware
from seqfuzz.oracles.user_model.fidelity import Fidelity
from seqfuzz.oracles.user_model.passes import PROMISES
from seqfuzz.strategies.text import counted, listed, one_line, versions_words
from seqfuzz.strategies.user_model.moves import Move

Lines = dict[str, list[str]]  # By label.


def understanding(plan: CheckPlan) -> Lines:
    understood, against = plan.understood, plan.against
    lines = {"Model": [source_words(for_storing(plan.blank.source))]}
    lines |= interface_words(understood.interface, understood.random)
    if against:
        lines["Source"] = [source_words(for_storing(against.source))]
        lines["Matched"] = match_words(understood.interface, against)
    return lines


def conclusion(tally: CheckTally) -> str:
    plan, cases = tally.plan, counted(tally.cases, "case")
    model, routes = Path(plan.blank.source.path).name, [*tally.verdicts]
    if tally.findings or tally.unconfirmed:
        found = counted(len(tally.findings) + len(tally.unconfirmed), "fault")
        return f"{model} shows {found} in {cases}."
    if tally.met_only_itself:
        return (
            f"{model} met only itself, in {cases}. That cannot show that it computes what its "
            "source does: name that with --against."
        )
    if tally.exit_code is not ExitCode.NOTHING_NEW:
        return f"The check of {model} is incomplete. What it did judge showed no fault."
    cases = counted(tally.decided, "case")
    rest = f" Another {tally.cases - tally.decided:,} could not be judged."
    rest *= tally.cases > tally.decided
    if plan.against:
        source = Path(plan.against.source.path).name
        return f"{model} behaved as {source} in {cases}, on {listed(routes[1:])}.{rest}"
    return f"{model} behaved alike on {listed(routes)} in {cases}.{rest} No source was compared."


def conditions(tally: CheckTally) -> Lines:
    """How it ran."""
    served = [f"{move} ({tally.moves[move]:,})" for move in Move if tally.moves[move]]
    longest = f"streams of up to {counted(tally.longest, 'position')}"
    lines = {
        "Ran on": [*_routes(tally)],
        "Served": [", ".join([longest, *served])] * tally.plan.understood.interface.is_stateful,
        "Closeness": [
            f"{route}: {_figures(found)}"
            for route, found in tally.fidelity.items()
            if found.overall.rows
        ],
    }
    return {label: found for label, found in lines.items() if found}


def page_content(tally: CheckTally) -> dict[str, Any]:
    hardware = this_hardware(None)
    promises = [f"{PROMISES[r]} ({count:,})" for r, count in sorted(tally.relations.items())]
    verdicts = [
        f"{route}: {listed([f'{n:,} {verdict}' for verdict, n in (+counts).items()] or ['none'])}"
        for route, counts in list(tally.verdicts.items())[bool(tally.plan.against) :]
    ]
    lines = understanding(tally.plan) | conditions(tally)
    lines |= {"Processor": [f"{hardware.cpu} {hardware.architecture}: {hardware.cpu_features}"]}
    lines |= {"Promises": promises, "Verdicts": verdicts}
    return {
        "conclusion": one_line(conclusion(tally)),
        "statement": [[label, [*map(one_line, found)]] for label, found in lines.items() if found],
        "plots": [{"route": route, **found.as_json()} for route, found in tally.fidelity.items()],
    }


def _routes(tally: CheckTally) -> Iterator[str]:
    for route, versions in tally.versions.items():
        said = (f"{name} {value}" for name, value in tally.in_effect[route].items() if value != "0")
        yield f"{route}: {'; '.join([versions_words(versions), *said])}"
    if pinned := tally.plan.request.pinned:
        yield f"with {', '.join(pinned)}"


def _figures(found: Fidelity) -> str:
    span, top = found.overall, found.as_json()["top1"]
    agreement = "" if top is None else f"top-1 agreement {top:.1%}, "
    errors = f"{found.measure} {span.mean:.2g} on average and {span.largest:.2g} at most"
    return f"{agreement}{errors}, over {counted(span.rows, 'row')} of {found.output.name}"
