"""The program for a case on a route. A worker executes it, and a reproducer prints it."""

import hashlib

import attrs

from seqfuzz.oracles.metamorphic.relation import Relation, Sessions
from seqfuzz.oracles.metamorphic.relations import relation_for
from seqfuzz.oracles.process.worker import pack
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages import carried
from seqfuzz.oracles.stages.builder import Builder, mapping
from seqfuzz.oracles.stages.paste import paste
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.steps import StepWriter, unwritten_states
from seqfuzz.oracles.stages.target import Target
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.features import F


@attrs.frozen(eq=False)
class Program:
    """A step that returns tensors binds them to `seen`. So may a converter, for its remarks."""

    imports: tuple[str, ...]
    definitions: tuple[str, ...]
    arrays: Tensors
    build: str
    conversions: tuple[str, ...]
    open: str
    steps: tuple[str, ...]
    relation: Relation | None
    second_pass: tuple[str, ...]  # The relation's: code that opens a session, and then each step.
    undefined: tuple[frozenset[str], ...] = ()  # For each step, the states that are left unread.
    reopen: str = ""  # In place of all up to `open`, after a program that `compiles` the same.
    compiles: bytes = b""

    def can_follow(self, earlier: "Program") -> bool:
        return bool(self.reopen) and self.compiles == earlier.compiles

    @property
    def continued(self) -> "Program":
        """The program for a process that still has the compiled model."""
        skipped = ("",) * len(self.conversions)
        return attrs.evolve(self, build="", conversions=skipped, open=self.reopen)

    @property
    def head(self) -> str:
        return "\n".join([*self.imports, *self.definitions])

    @property
    def segments(self) -> list[str]:
        """One for each of the route's stages, and then one for each step."""
        preamble = f"{self.head}\n{self.build}"
        return [preamble, *self.conversions, self.open, *self.steps, *self.second_pass]


def write_program(case: Case, route: Route, device: Device) -> tuple[Program, Builder]:
    builder = route.builder(
        case, route.switches, all(c.takes_state_ports for c in route.converters)
    )
    builder.write()
    build = "\n".join(builder.lines)
    conversions = tuple(converter.write(builder) for converter in route.converters)
    wrapped = builder.carried and not route.makes_stateful
    has_undefined = route.runtime.undefined_when_reset and not wrapped
    undefined = tuple(unwritten_states(builder)) if has_undefined else ()
    writer = StepWriter(builder, wrapped, undefined)
    opening = _wrapped(route.runtime.open(builder, device), route, writer)
    # Its model is its state, so that another session needs another model.
    is_used_up = builder.is_state and builder.has(F.STATEFUL)
    reopening = "" if is_used_up else _reopening(Target(route, device), writer, opening)
    compiles = _digest([build, *conversions, opening], builder.arrays) if reopening else b""
    relation, script = relation_for(writer), list(enumerate(case.script))
    steps = [(relation.first if relation else writer.step)(*step) for step in script]
    second_pass = []
    if relation:
        rebuilt = [build, *conversions] if is_used_up else []
        reloaded = "\n".join([*rebuilt, opening])
        another = route.runtime.another
        sessions = Sessions(
            _wrapped(another(builder), route, writer) if another else reloaded, reloaded
        )
        second_pass = [relation.open(sessions), *(relation.second(*step) for step in script)]
    if route.runtime.close:
        (second_pass or steps)[-1] += f"\n{route.runtime.close}"

    # The wrapper answers the script's calls by itself, except for infer.
    openings = "\n".join([opening, reopening, *second_pass[:1]])
    calls = "\n".join([openings, *steps, *second_pass[1:]])
    direct = "\n".join([openings, "infer(", route.runtime.close]) if writer.wrapped else calls
    pasted = [
        paste(route.sources, "\n".join([build, *conversions, direct])),
        paste((carried.__file__, *(relation.sources if relation else ())), calls),
    ]
    imports = ("import numpy as np", *builder.imports, *(i for p in pasted for i in p.imports))
    definitions = [definition for part in pasted for definition in part.definitions]
    program = Program(
        imports=tuple(dict.fromkeys(imports)),
        definitions=(*definitions, *filter(None, [route.runtime.stage.code])),
        arrays=builder.arrays,
        build=build,
        conversions=conversions,
        open=opening,
        steps=tuple(steps),
        relation=relation,
        second_pass=tuple(second_pass),
        undefined=undefined,
        reopen=reopening,
        compiles=compiles,
    )
    return program, builder


def _reopening(target: Target, writer: StepWriter, opening: str) -> str:
    """Code that binds `session` for another script, with as little compiling as can be."""
    route, builder = target.route, writer.builder
    if not target.reuses_model_of(builder.case):
        return ""
    runtime = route.runtime
    if runtime.keeps_session:
        again = "session = session.session" if writer.wrapped else "# The same session goes on."
    elif runtime.reopen:
        again = runtime.reopen(builder, target.device)
    else:
        again = runtime.another(builder) if runtime.another else ""
    return _wrapped(again, route, writer) if again else opening * builder.case.shares_model


def _digest(code: list[str], arrays: Tensors) -> bytes:
    return hashlib.sha256(pack({"code": code}, arrays)).digest()


def _wrapped(opening: str, route: Route, writer: StepWriter) -> str:
    builder = writer.builder
    lines = [
        opening,
        *(converter.wrap(builder) for converter in route.converters if converter.wrap),
    ]
    if builder.remarks:
        lines.append(f"seen = {builder.remarks}".replace("'", '"'))
    if builder.masks:
        lines.append(
            f"session = Masked(session, {mapping(builder.named('{}_initial', builder.masks))})"
        )
    if writer.wrapped:
        initial = mapping(builder.named("{}_initial", builder.all_initial))
        lines.append(f"session = Carried(session, {initial}, {builder.exposed})".replace("'", '"'))
    return "\n".join(lines)
