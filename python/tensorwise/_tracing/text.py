"""Writes a trace as program text.

Each line of the user's function becomes a statement, with a comment that says which line it was.
A value that is used twice is bound, so the text is linear in the size of the graph. The language
guards only the text inside a branch of `if`, so there a value is bound by calling a lambda.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from .record import DTYPES, Block, Node, Precedence, Trace

# An error shows 100 bytes after the place at fault, which should take in the line's comment.
_LONGEST_INLINED = 40
# The language allows 100 brackets inside brackets, and each binding in a branch opens one.
_DEEPEST_INLINED = 20
_MOST_BOUND_FOR_READING = 12

# Templates call these by a name that starts with `$`, since a parameter may have the plain one.
_HELPERS = {
    "let": "lambda value, use: use(value)",
    "asarray": "lambda value: astype(value, value.dtype)  # a number stops being weak",
    # -1.5 becomes True, 0, -1 or -1.5, which tells the four kinds of dtype apart.
    "in_place": "lambda old, new: (new, astype(new, old.dtype))[\n"
    "    (old.ndim > 0) & (astype(-1.5, old.dtype) == astype(-1.5, new.dtype))]"
    "  # `+=` keeps an array's dtype",
}


@dataclass(frozen=True)
class _Text:
    text: str
    precedence: Precedence = Precedence.ATOM
    depth: int = 0

    def __format__(self, needed: str) -> str:
        return f"({self.text})" if needed and self.precedence < Precedence[needed] else self.text


class Writer:
    """Writes `source`, which is to be bound to `constants`."""

    def __init__(self, trace: Trace, result: Node) -> None:
        self._trace = trace
        self._result = result
        self._taken = {"np", "numpy", "inf", "nan", "pi", "newaxis", *DTYPES}
        self._numbered: Counter[str] = Counter()
        self._helpers: dict[str, str] = {}
        self._statements: defaultdict[Block, list[str]] = defaultdict(list)
        self._texts = {node: _Text(node.template) for node in trace.parameters}
        self._taken.update(node.template for node in trace.parameters)
        self.arguments = {node.template: node for node in trace.parameters}
        self.constants: dict[str, object] = {}

        self._find_uses([*trace.keeps, result])
        self.nodes = sorted(self._uses, key=lambda node: node.serial)
        for node in self.nodes:
            if node not in self._texts:
                self._texts[node] = self._write(node)

        parameters = ", ".join(node.template for node in trace.parameters)
        lines = [f"{name} = {_HELPERS[helper]}" for helper, name in self._helpers.items()]
        lines += self._statements[trace.top]
        lines.append(f"lambda {parameters}: {self._texts[result]}{_comment(result)}")
        self.source = "\n".join(lines)

    def _find_uses(self, roots: list[Node]) -> None:
        self._uses = Counter(roots)
        self._used_elsewhere: set[Node] = set()
        self._used_in_branch: set[Node] = set()
        waiting = [(root, root.place) for root in roots]
        while waiting:
            user, place = waiting.pop()
            for node in user.operands:
                if node not in self._uses:
                    waiting.append((node, node.place or place))
                self._uses[node] += 1
                if node.place and place and node.place != place:
                    self._used_elsewhere.add(node)
                    if node.place.block is not place.block and not node.closes:
                        self._used_in_branch.add(node)

    def _write(self, node: Node) -> _Text:
        if node in self._trace.constants:
            name = self._new_name(node.name)
            self.arguments[name] = node
            self.constants[name] = self._trace.constants[node]
            return _Text(name)
        operands = [self._texts[operand] for operand in node.operands]
        template = node.template
        if template.startswith("$"):
            helper, bracket, rest = template[1:].partition("(")
            template = self._helper(helper) + bracket + rest
        depth = 1 + max((operand.depth for operand in operands), default=0)
        text = _Text(template.format(*operands), node.precedence, depth)
        if node.closes and (bindings := self._statements[node.closes]):
            opened = "".join(f"{binding}\n    " for binding in bindings)
            return _Text(f"{opened}{text}{')' * len(bindings)}", depth=depth + len(bindings))
        if node.place is None or node.closes:
            return text

        statements = self._statements[node.place.block]
        at_top = node.place.block is self._trace.top
        if node in self._trace.keeps:
            statements.append(f"{text}{_comment(node)}")
            return text
        if node.items and at_top:
            names = [self._new_name(item.name) for item in node.items]
            self._texts.update(zip(node.items, map(_Text, names), strict=True))
            targets = ", ".join(names) + ("," if len(names) == 1 else "")
            statements.append(f"{targets} = {text}{_comment(node)}")
            return text
        has_room = at_top or len(statements) < _MOST_BOUND_FOR_READING
        if node is self._result or not self._is_bound(node, text, has_room):
            return text
        name = self._new_name(node.name)
        binding = f"{name} = {text}" if at_top else f"{self._helper('let')}({text}, lambda {name}:"
        statements.append(binding + _comment(node))
        return _Text(name)

    def _is_bound(self, node: Node, text: _Text, has_room: bool) -> bool:
        if self._uses[node] > 1 or text.depth > _DEEPEST_INLINED or node in self._used_in_branch:
            return True
        return has_room and (node in self._used_elsewhere or len(text.text) > _LONGEST_INLINED)

    def _helper(self, helper: str) -> str:
        if helper not in self._helpers:
            self._helpers[helper] = self._new_name(helper)
        return self._helpers[helper]

    def _new_name(self, wanted: str | None) -> str:
        name = stem = wanted or "t"
        while name in self._taken:
            self._numbered[stem] += 1
            name = f"{stem}_{self._numbered[stem] + 1}"
        self._taken.add(name)
        return name


def _comment(node: Node) -> str:
    return f"  # {node.place.line}" if node.place else ""
