"""Run through a program once, and put our functions and methods in place of their calls.

An object of one of our classes becomes a variable for each of its fields.
"""

import ast
import collections
import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from seqfuzz.fuzz.reproducers.straight.folding import folded, items_of, truth
from seqfuzz.fuzz.reproducers.straight.functions import (
    Function,
    MustStay,
    bindings,
    own_copy,
    without_returns,
)
from seqfuzz.fuzz.reproducers.straight.knowledge import Knowledge
from seqfuzz.fuzz.reproducers.straight.trees import (
    CLOSURES,
    COMPREHENSIONS,
    MARK,
    N,
    assign,
    blocks_of,
    is_atom,
    name,
    parts_of,
    read_in,
    replaced,
    stored_in,
)

Definition = ast.FunctionDef | ast.ClassDef

GUARD = "guard_"  # Such a function only makes sure that the worker tests what it says it does.
MOST_COPIES = 24  # Of one function, or of the methods of one class.
MOST_UNROLLED = 4  # Items of a comprehension.


class Inliner:
    def __init__(self, definitions: Mapping[str, Definition], staying: set[str]) -> None:
        self._definitions = {n: each for n, each in definitions.items() if n not in staying}
        self._staying, self._known, self._numbers = staying, Knowledge(), itertools.count(1)
        self._out: list[ast.stmt] = []
        self._depth = 0
        self._may_inline = True  # Not in a part of an expression that runs never, or often.
        self.objects: dict[str, ast.ClassDef] = {}
        self.words: dict[str, str] = {}  # A better name for a result: that of its first use.
        self._results: set[str] = set()
        self.fields: set[str] = set()
        self.calls: collections.Counter[str] = collections.Counter()

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        outer, self._out = self._out, []
        for statement in statements:
            self._statement(statement)
        made, self._out = self._out, outer
        return made

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case _ if _is_guard(node):
                pass
            case ast.Assign([ast.Name(variable)], value) if self._is_the_models(node):
                self._known.learn(variable, value)
                self._out.append(node)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if _are_apart(targets, values):
                for target, value in zip(targets, values, strict=True):
                    self._statement(ast.Assign([target], value, lineno=0))
            case ast.Assign([target], value) if variable := self._variable(target):
                self._assign(variable, self._value(value, into=variable))
            case ast.Assign(targets, value):
                value, *targets = self._in_turn([value, *targets], self._value)
                self._emit(ast.Assign(targets, value, lineno=0))
            case ast.If(test, then, otherwise):
                test = self._value(test)
                if (holds := truth(self._known.look(test))) is None:
                    self._compound(ast.If(test, then, otherwise))
                else:
                    self._out += self.block(then if holds else otherwise)
            case ast.For():
                self._loop(node)
            case ast.With(items, body):
                items = [self._parts(item) for item in items]
                self._known.forget(stored_in(*items))
                self._out.append(ast.With(items, self.block(body) or [ast.Pass()], lineno=0))
            case ast.While() | ast.Try():
                self._compound(node)
            case _:
                self._emit(node if isinstance(node, CLOSURES) else self._parts(node))

    def _is_the_models(self, node: ast.stmt) -> bool:
        """Most of a program builds the model, with nothing to inline or to work out."""
        ours = (self._definitions, self._staying, self._known.values)
        return not self._depth and all(map(read_in(node).isdisjoint, ours))

    def _variable(self, target: ast.expr) -> str:
        is_field = isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name)
        resolved = self._value(target) if is_field else target
        return resolved.id if isinstance(resolved, ast.Name) else ""

    def _emit(self, node: ast.stmt) -> None:
        self._known.forget_changed_by(node, self._staying)
        if not isinstance(node, CLOSURES):
            self._known.forget(stored_in(node))
        self._out.append(node)

    def _assign(self, variable: str, value: ast.expr) -> None:
        if isinstance(value, ast.Name) and value.id == variable:
            return
        if self._depth and (parts := parts_of(value)):  # So that each can be taken out again.
            labels = items_of(value, self._known.look) or []
            for position, (label, part) in enumerate(zip(labels, parts, strict=True)):
                word = _word(label) if isinstance(value, ast.Dict) else ""
                if not is_atom(part):
                    word = word or variable.partition(MARK)[0].removesuffix("s")
                    self._assign(temporary := self._fresh(word), part)
                    parts[position] = name(temporary)
                self._christen(part, word)
        self._christen(value, variable.partition(MARK)[0])
        self._emit(assign(variable, value))
        self._known.learn(variable, value)

    def _christen(self, value: ast.expr, word: str | None) -> None:
        if word and isinstance(value, ast.Name) and value.id in self._results:
            self.words.setdefault(value.id, word)

    def _fresh(self, word: str) -> str:
        return f"{word}{MARK}{next(self._numbers)}"

    def _loop(self, node: ast.For) -> None:
        source = self._value(node.iter)
        items = items_of(source, self._known.look)
        jumps = any(isinstance(inner, ast.Break | ast.Continue) for inner in ast.walk(node))
        # A call of ours with a constant name folds away, and with a variable one it does not.
        is_short = items is not None and (len(items) <= 1 or len(node.body) == 1)
        if items is None or jumps or not is_short or node.orelse or len(items) > MOST_UNROLLED:
            self._compound(ast.For(node.target, source, node.body, node.orelse, lineno=0))
            return
        for item in items:
            self._out += self.block([ast.Assign([node.target], item, lineno=0), *node.body])

    def _compound(self, node: ast.stmt) -> None:
        """Its blocks may run any number of times, so only what none of them changes is known."""
        self._known.forget(stored_in(*[node.target] if isinstance(node, ast.For) else []))
        while True:
            before, calls, made = self._known.values, self.calls.copy(), replaced(node, {})
            kept = dict(before)
            for block in blocks_of(made):
                self._known.values = dict(before)
                block[:] = self.block(block) or [ast.Pass()]
                kept = {v: held for v, held in kept.items() if self._known.values.get(v) is held}
            self._known.values = kept
            if len(kept) == len(before):
                self._out.append(made)
                return
            self.calls = calls

    @contextlib.contextmanager
    def _uncertain(self) -> Iterator[None]:
        before, self._may_inline = self._may_inline, False
        yield
        self._may_inline = before

    def _parts(self, node: N) -> N:
        def visited(value: object) -> object:
            if isinstance(value, list):
                return self._in_turn(value, visited)
            if isinstance(value, ast.expr):
                return self._value(value)
            return self._parts(value) if isinstance(value, ast.AST) else value

        fields = {field: visited(value) for field, value in ast.iter_fields(node)}
        return ast.copy_location(type(node)(**fields), node)

    def _in_turn(self, items: list[Any], visited: Callable[[Any], Any]) -> list[Any]:
        """The statements of an inlined call must not overtake the calls to the left of it."""
        done: list[Any] = []
        for item in items:
            start, result = len(self._out), visited(item)
            for position, earlier in reversed([*enumerate(done)] if self._out[start:] else []):
                if isinstance(earlier, ast.Call):
                    done[position] = name(temporary := self._fresh("value"))
                    self._out.insert(start, assign(temporary, earlier))
            done.append(result)
        return done

    def _value(self, node: ast.expr, into: str = "") -> ast.expr:
        """What is left of an expression. A call that is inlined puts its result `into` that."""
        look = self._known.look
        match node:
            case ast.Name(_, ast.Load()):
                return look(node) if is_atom(look(node)) else node
            case ast.Lambda():
                return node
            case ast.Call():
                return self._call(node, into)
            case ast.IfExp(test, then, otherwise):
                if (holds := truth(look(test := self._value(test)))) is not None:
                    return self._value(then if holds else otherwise, into)
                with self._uncertain():
                    return ast.IfExp(test, self._value(then), self._value(otherwise))
            case ast.BoolOp(operator, [first, *others]):
                rest = ast.BoolOp(operator, others) if others[1:] else others[0]
                if (holds := truth(look(first := self._value(first)))) is not None:
                    return (
                        first if holds == isinstance(operator, ast.Or) else self._value(rest, into)
                    )
                with self._uncertain():
                    return ast.BoolOp(operator, [first, *map(self._value, others)])
            case _ if isinstance(node, COMPREHENSIONS):
                return self._comprehension(node)
        node = self._parts(node)
        match node:
            case ast.Attribute(ast.Name(owner), field, context) if owner in self.objects:
                if not self._method(owner, field):
                    self.fields.add(variable := field + owner[owner.rindex(MARK) :])
                    return self._value(ast.Name(variable, context))
        result = folded(node, look)
        return (
            self._value(result) if isinstance(result, ast.Name) and result is not node else result
        )

    def _method(self, owner: str, field: str) -> ast.FunctionDef | None:
        methods = (each for each in self.objects[owner].body if isinstance(each, ast.FunctionDef))
        return next((method for method in methods if method.name == field), None)

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
    ) -> ast.expr:
        node, source = replaced(node, {}), self._value(node.generators[0].iter)
        first, *inner = node.generators
        items = items_of(source, self._known.look)
        if items is not None and len(items) <= MOST_UNROLLED and not (inner or first.ifs):
            each = [_unpacked(first.target, item) for item in items]
            if not isinstance(node, ast.SetComp) and None not in each:
                return self._unrolled(node, [values for values in each if values])
        self._known.forget(stored_in(node))
        first.iter = ast.Constant(None)
        with self._uncertain():
            node = self._parts(node)
        for generator in node.generators:
            generator.ifs = [test for test in generator.ifs if truth(test) is not True]
        node.generators[0].iter = source
        return node

    def _unrolled(
        self, node: ast.ListComp | ast.DictComp | ast.GeneratorExp, each: list[dict[str, ast.expr]]
    ) -> ast.expr:
        if isinstance(node, ast.DictComp):
            keys, values = (
                [replaced(part, new) for new in each] for part in (node.key, node.value)
            )
            return self._value(ast.Dict([*keys], values))
        return self._value(ast.List([replaced(node.elt, new) for new in each], ast.Load()))

    def _call(self, node: ast.Call, into: str) -> ast.expr:
        callee = self._known.callee(self._value(node.func))
        arguments = self._parts(ast.Call(ast.Constant(None), node.args, node.keywords))
        call = folded(ast.Call(callee, arguments.args, arguments.keywords), self._known.look)
        if not isinstance(call, ast.Call):
            return call
        for keyword in call.keywords:
            self._christen(keyword.value, keyword.arg)
        result = self._inlined(call, into) if self._may_inline else None
        if result is None and isinstance(callee, ast.Lambda):
            call.func = node.func
        return result or call

    def _inlined(self, call: ast.Call, into: str) -> ast.expr | None:
        match call.func:
            case ast.Lambda() as function:
                return self._expand(function, call, into, "")
            case ast.Attribute(ast.Name(owner) as self_, field) if owner in self.objects:
                method, call = self._method(owner, field), _with_self(call, self_)
                return (
                    self._expand(method, call, into, self.objects[owner].name) if method else None
                )
            case ast.Name(callee) if definition := self._definitions.get(callee):
                if isinstance(definition, ast.FunctionDef):
                    return self._expand(definition, call, into, callee)
                self.objects[made := self._fresh(callee)] = definition
                if initialiser := self._method(made, "__init__"):
                    if not self._expand(initialiser, _with_self(call, name(made)), "", callee):
                        return None
                    self.calls[callee] -= 1
                return name(made)
        return None

    def _expand(self, function: Function, call: ast.Call, into: str, of: str) -> ast.expr | None:
        suffix, result = self._fresh(""), into or self._fresh("result")
        self._results |= {result} - {into}
        parameters, body = own_copy(function, suffix)
        if (binding := bindings(parameters, call, suffix)) is None:
            return None
        self.calls[of] += 1
        if of and self.calls[of] > MOST_COPIES:
            raise MustStay(of)
        self._depth += 1
        self._out += self.block([*binding, *without_returns(body, result, of)])
        self._depth -= 1
        return self._value(name(result))


def _with_self(call: ast.Call, owner: ast.expr) -> ast.Call:
    return ast.Call(call.func, [owner, *call.args], call.keywords)


def _is_guard(node: ast.stmt) -> bool:
    """The finding got past these, or it would be unsupported or a harness fault."""
    match node:
        case ast.Expr(ast.Call(ast.Name(function) | ast.Attribute(_, function))):
            return function.startswith(GUARD)
        case ast.If(_, [ast.Raise(ast.Call(ast.Name("NotImplementedError")))], []):
            return True
    return False


def _are_apart(targets: list[ast.expr], values: list[ast.expr]) -> bool:
    """Whether assigning them one by one comes to the same."""
    if len(targets) != len(values) or any(isinstance(n, ast.Starred) for n in (*targets, *values)):
        return False
    written = [ast.unparse(target) for target in targets]
    read = ({ast.unparse(node) for node in ast.walk(value)} for value in values)
    return all(names.isdisjoint(written[:position]) for position, names in enumerate(read))


def _unpacked(target: ast.expr, item: ast.expr) -> dict[str, ast.expr] | None:
    pairs = [(target, item)]
    if isinstance(target, ast.Tuple) and len(parts := parts_of(item) or []) == len(target.elts):
        pairs = list(zip(target.elts, parts, strict=True))
    plain = {
        part.id: value for part, value in pairs if isinstance(part, ast.Name) and is_atom(value)
    }
    return plain if len(plain) == len(pairs) else None


def _word(label: ast.expr) -> str:
    match label:
        case ast.Constant(str(text)) if text.isidentifier():
            return text
    return ""
