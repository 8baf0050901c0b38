"""What variables are known to hold, at one point of a program."""

import ast

import attrs

from seqfuzz.fuzz.reproducers.straight.trees import is_atom, names_in, parts_of, walk

_ONLY_READING = ("get", "items", "keys", "values")


@attrs.define
class Knowledge:
    """Every assignment is still made, so forgetting is always safe."""

    values: dict[str, ast.expr] = attrs.field(factory=dict)
    _mentions: dict[ast.expr, set[str]] = attrs.field(factory=dict)

    def look(self, node: ast.expr) -> ast.expr:
        """The constant, variable or display that `node` holds, or else `node`."""
        held = self.values.get(node.id) if isinstance(node, ast.Name) else None
        return held if held and (is_atom(held) or parts_of(held) is not None) else node

    def callee(self, node: ast.expr) -> ast.expr:
        held = self.values.get(node.id) if isinstance(node, ast.Name) else None
        return held if isinstance(held, ast.Attribute | ast.Lambda) else node

    def learn(self, variable: str, value: ast.expr) -> None:
        self.forget({variable})
        parts = parts_of(value)
        is_method = isinstance(value, ast.Attribute) and is_atom(value.value)
        is_flat = is_atom(value) or (parts is not None and all(map(is_atom, parts)))
        if is_flat or is_method or isinstance(value, ast.Lambda):
            self._mentions[value] = names_in(value)
            if variable not in self._mentions[value]:
                self.values[variable] = value

    def forget(self, rebound: set[str]) -> None:
        self.values = {
            variable: value
            for variable, value in self.values.items()
            if variable not in rebound and rebound.isdisjoint(self._mentions[value])
        }

    def forget_changed_by(self, node: ast.AST, helpers: set[str]) -> None:
        """The lists and dicts that it may change in place, itself or through our `helpers`."""
        for inner in walk([node]):
            changed: list[ast.expr] = []
            match inner:
                case ast.Subscript(owner, _, ast.Store() | ast.Del()):
                    changed = [owner]
                case ast.Call(ast.Attribute(owner, method)) if method not in _ONLY_READING:
                    changed = [owner]
                case ast.Call(ast.Name(function), arguments) if function in helpers:
                    changed = arguments
            for variable in names_in(*changed):
                if isinstance(self.values.get(variable), ast.List | ast.Dict):
                    del self.values[variable]
