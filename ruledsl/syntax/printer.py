"""Trees to text. What is printed parses back to an equal tree."""

import json
from collections.abc import Container, Iterable, Sequence

from ruledsl.syntax import tree
from ruledsl.syntax.constants import FALSE, TRUE, Constant, spell
from ruledsl.syntax.lexer import DEFINITION_KEYWORDS, STATEMENT_KEYWORDS, is_name, subtracts
from ruledsl.syntax.tree import Atom, Condition, Literal, Node, Term, Var


def quote(text: str) -> str:
    escaped = json.dumps(text, ensure_ascii=False)
    if escaped.isprintable():
        return escaped
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in escaped)


def name(text: str) -> str:
    return text if is_name(text) and text != "_" else quote(text)


def term(value: Constant) -> str:
    return name(value) if isinstance(value, str) else spell(value)


def probability(value: float) -> str:
    return repr(float(value) + 0).removesuffix(".0").replace("e-0", "e-")


def show(node: Node, names: Container[str] | None = None) -> str:
    """A node on one line.

    A value is quoted if it is among the variables' `names`; without those, if it was written so.
    """
    return " ".join(pieces(node, names))


def pieces(node: Node, names: Container[str] | None = None) -> list[str]:
    """A node's text, cut where a line may break."""
    return Printer(names, written=names is None).pieces(node)


class Printer:
    def __init__(self, names: Container[str] | None, written: bool) -> None:
        self.names = names or ()
        self.written = written
        self.scope: frozenset[str] = frozenset()

    def pieces(self, node: Node) -> list[str]:
        match node:
            case Atom():
                return [self.atom(node)]
            case Literal() | tree.Comparison():
                return [self.condition(node)]
            case tree.Query():
                return self.quantified("exists", node.variables, node.conditions)
            case tree.Percept():
                self.scope = frozenset()
                return self.quantified("exists", node.variables, node.literals)
            case tree.Outcome():
                return _prefixed(
                    f"{probability(node.probability)}:", self.conjunction(node.effects)
                )
            case tree.BeliefRule():
                arrow = "->" if node.probability == 1 else f"-{probability(node.probability)}->"
                body = self.quantified(
                    "forall", node.variables, node.conditions, STATEMENT_KEYWORDS
                )
                return [*body, f"{arrow} {self.condition(node.conclusion)}"]
            case tree.ActionRule():
                return self.action_rule(node)
            case tree.Fact():
                return self.fact(node)
        return self.declaration(node)

    def action_rule(self, rule: tree.ActionRule) -> list[str]:
        body = self.quantified("forall", rule.variables, rule.conditions, STATEMENT_KEYWORDS)
        action = self.atom(rule.action) if rule.action else "*"
        if len(rule.outcomes) > 1:
            return [*body, *_prefixed(f"-{action}->", _choice(map(self.pieces, rule.outcomes)))]
        (outcome,) = rule.outcomes
        chance = "" if outcome.probability == 1 else f",{probability(outcome.probability)}"
        return [*body, *_prefixed(f"-{action}{chance}->", self.conjunction(outcome.effects))]

    def fact(self, fact: tree.Fact) -> list[str]:
        first = fact.alternatives[0]
        if len(fact.alternatives) == 1 and first.probability == 1:
            return self.quantified("exists", first.variables, first.literals, STATEMENT_KEYWORDS)
        return _choice(
            _prefixed(f"{probability(percept.probability)}:", self.pieces(percept))
            for percept in fact.alternatives
        )

    def declaration(self, node: Node) -> list[str]:
        match node:
            case tree.VarDeclaration():
                return _prefixed(
                    f"var {_places(node.atom)}:", _choice([term(v)] for v in node.values)
                )
            case tree.ObjectDeclaration():
                return _prefixed("object", list(map(term, node.objects)))
            case tree.ActionDeclaration():
                *others, last = map(_places, node.actions)
                return _prefixed("action", [*(f"{other}," for other in others), last])
            case tree.Definition():
                # In the head, any bare name would be a logical variable.
                self.scope = frozenset(t for t in node.head.args if isinstance(t, str))
                head = f"define {self.atom(node.head)} :="
                self.scope = frozenset(t.name for t in node.head.args if isinstance(t, Var))
                body = self.quantified(
                    node.kind, node.variables, node.conditions, DEFINITION_KEYWORDS
                )
                return _prefixed(head, body)
            case tree.Item():
                effect = f"-{self.atom(node.action)}-> {self.condition(node.effect)}"
                body = [*self.conjunction(node.conditions, DEFINITION_KEYWORDS), effect]
                return _prefixed(f"item {name(node.name)} :=", body)
            case tree.Include():
                return [f"include {quote(node.path)}"]
            case tree.Load():
                return [f"load {name(node.name)} from {quote(node.path)}"]
        raise TypeError(f"cannot print {node!r}")

    def quantified(
        self,
        keyword: str,
        variables: Sequence[Var],
        conditions: Sequence[Condition],
        reserved: Container[str] = (),
    ) -> list[str]:
        if not variables:
            return self.conjunction(conditions, reserved)
        names = [variable.name for variable in variables]
        self.scope |= set(names)
        return _prefixed(f"{keyword} {' '.join(names)}.", self.conjunction(conditions))

    def conjunction(
        self, conditions: Sequence[Condition], reserved: Container[str] = ()
    ) -> list[str]:
        """`reserved` are the words that would be keywords at its start."""
        texts = [self.condition(condition) for condition in conditions]
        if conditions and isinstance(first := conditions[0], Literal):
            word = first.atom.name
            if word in reserved and texts[0].startswith(word):
                texts[0] = quote(word) + texts[0].removeprefix(word)
        return [*texts[:1], *(f"& {text}" for text in texts[1:])]

    def condition(self, condition: Condition) -> str:
        if isinstance(condition, tree.Comparison):
            return f"{self.term(condition.left)} {condition.op} {self.term(condition.right)}"
        subject = self.atom(condition.atom) + (f"[-{condition.lag}]" if condition.lag else "")
        value = condition.value
        if condition.op == "=" and value in (TRUE, FALSE):
            return subject if value == TRUE else f"~{subject}"
        if not condition.atom.args and self.shadowed(condition.atom.name):
            subject = quote(condition.atom.name) + subject.removeprefix(condition.atom.name)
        if isinstance(value, str) and (
            value in self.names or (self.written and condition.span.text.endswith('"'))
        ):
            return f"{subject} {condition.op} {quote(value)}"
        return f"{subject} {condition.op} {self.term(value)}"

    def atom(self, atom: Atom) -> str:
        if not atom.args:
            return name(atom.name)
        return f"{name(atom.name)}({', '.join(map(self.term, atom.args))})"

    def term(self, value: Term) -> str:
        if isinstance(value, Var):
            return value.name
        return quote(value) if isinstance(value, str) and self.shadowed(value) else term(value)

    def shadowed(self, text: str) -> bool:
        """Whether a bare name would be read as a logical variable, or as arithmetic on one."""
        return bool(self.scope) and (text in self.scope or subtracts(text, self.scope))


def _places(atom: Atom) -> str:
    return name(atom.name) + (f"({', '.join('_' * len(atom.args))})" if atom.args else "")


def _prefixed(prefix: str, rest: list[str]) -> list[str]:
    return [f"{prefix} {rest[0]}", *rest[1:]] if rest else [prefix]


def _choice(alternatives: Iterable[list[str]]) -> list[str]:
    first, *others = alternatives
    return [*first, *(piece for other in others for piece in _prefixed("|", other))]
