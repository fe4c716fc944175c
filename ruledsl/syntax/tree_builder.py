"""The semantic actions of the LALR parser, which build a statement's tree from its tokens."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args
from unicodedata import normalize

from attrs import evolve

from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean, new_span
from ruledsl.syntax import tree, wellformed
from ruledsl.syntax.constants import FALSE, TRUE, Constant, constant, instant
from ruledsl.syntax.errors import ARROW_HINT
from ruledsl.syntax.lexer import Token
from ruledsl.syntax.tree import (
    BLANK,
    Atom,
    Expression,
    Literal,
    Reading,
    Term,
    Var,
)

Children = Sequence[Any]


class TreeBuilder:
    """A method for each rule of grammar/rules.lark.

    One is made for each statement, with that statement's span.
    """

    def __init__(self, span: Span) -> None:
        self.span = span

    def belief_rule(self, children: Children) -> tree.BeliefRule:
        forall, conditions, probability, conclusion = children
        return tree.BeliefRule(conditions or (), probability, conclusion, **self._scope(forall))

    def belief_choice(self, children: Children) -> tree.BeliefChoice:
        forall, conditions, arrow, *outcomes = children
        _require_space(arrow)
        if faults := tuple(wellformed.choice_faults(outcomes)):
            raise RuleError(*faults)
        probabilities = tuple([one.probability for one in outcomes])
        conclusions = tuple([one.effects[0] for one in outcomes])
        return tree.BeliefChoice(
            conditions or (), probabilities, conclusions, **self._scope(forall)
        )

    def belief_arrow(self, children: Children) -> float:
        _require_space(children[0])
        return _probability(children[1]) if len(children) > 1 else 1.0

    def action_rule(self, children: Children) -> tree.ActionRule:
        forall, conditions, dash, action, outcomes = children
        _require_space(dash)
        action = action if isinstance(action, Atom) else None
        return tree.ActionRule(conditions or (), action, outcomes, **self._scope(forall))

    def reward(self, children: Children) -> tree.Reward:
        forall, amount, action, conditions = children
        action = action if isinstance(action, Atom) else None
        return tree.Reward(_operand(amount).value, action, conditions or (), **self._scope(forall))

    def _scope(self, forall: dict[str, Any] | None) -> dict[str, Any]:
        return {**(forall or {}), "span": self.span}

    def forall(self, children: Children) -> dict[str, Any]:
        _, distinct, *names = children
        variables, types = list[Var](), list[Literal]()
        for name in names:
            if name.type == "VARIABLE":
                variables.append(Var(name.text))
            else:
                atoms = (Atom(_name(name), (v,), span=name.span) for v in variables[len(types) :])
                types += [Literal(atom, span=name.span) for atom in atoms]
        return {"variables": tuple(variables), "distinct": bool(distinct), "types": tuple(types)}

    def one_outcome(self, children: Children) -> tuple[tree.Outcome]:
        chance, effects = children
        span = between(effects[0].span, effects[-1].span)
        return (
            tree.Outcome(_probability(chance) if chance else 1.0, _effects(effects), span=span),
        )

    def outcome(self, children: Children) -> tree.Outcome:
        chance, effects = children
        span = between(chance, effects[-1].span)
        return tree.Outcome(_probability(chance), _effects(effects), span=span)

    def fact(self, children: Children) -> tree.Fact:
        return tree.Fact(tuple(children), span=self.span)

    def alternative(self, children: Children) -> Any:
        chance, percept = children
        return evolve(percept, probability=_probability(chance), span=between(chance, percept.span))

    def percept(self, children: Children) -> tree.Percept:
        exists, literals = children
        span = between(exists[0] if exists else literals[0].span, literals[-1].span)
        return tree.Percept(1.0, literals, exists[1] if exists else (), span=span)

    def values(self, children: Children) -> tree.VarDeclaration:
        atom, *values = children
        return tree.VarDeclaration(_with_blanks(atom), _constants(values), span=self.span)

    def interval(self, children: Children) -> tree.VarDeclaration:
        atom, *ends = children
        low, high = map(_term, ends)
        if not (isinstance(low, int) and isinstance(high, int) and low < high):
            message = "a range runs from an integer up to a greater one"
            raise RuleError(Diagnostic("syntax", message, between(*ends), "write var Stock: 0..20"))
        return tree.VarDeclaration(_with_blanks(atom), range(low, high + 1), span=self.span)

    def objects(self, children: Children) -> tree.ObjectDeclaration:
        return tree.ObjectDeclaration(_constants(children), span=self.span)

    def actions(self, children: Children) -> tree.ActionDeclaration:
        return tree.ActionDeclaration(tuple(map(_with_blanks, children)), span=self.span)

    def definition(self, children: Children) -> tree.Definition:
        head, quantifier, conditions = children
        if not quantifier:
            return tree.Definition(head, conditions, span=self.span)
        keyword, variables = quantifier
        return tree.Definition(head, conditions, variables, keyword.type.lower(), span=self.span)

    def calculation(self, children: Children) -> tree.Definition:
        head, expression = children
        return tree.Definition(head, (), (), "value", _operand(expression).value, span=self.span)

    def aggregation(self, children: Children) -> tree.Definition:
        head, (keyword, variables), expression, conditions = children
        kind, value = keyword.type.lower(), _operand(expression).value
        return tree.Definition(head, conditions, variables, kind, value, span=self.span)

    def item(self, children: Children) -> tree.Item:
        name, conditions, dash, action, effect = children
        _require_space(dash)
        return tree.Item(_name(name), conditions or (), action, effect, span=self.span)

    def include(self, children: Children) -> tree.Include:
        return tree.Include(_string(children[0]), span=self.span)

    def load(self, children: Children) -> tree.Load:
        name, path = children
        return tree.Load(
            None if name.type == "STAR" else _name(name), _string(path), span=self.span
        )

    def load_by(self, children: Children) -> tree.Load:
        name, path, key, *columns = children
        return tree.Load(_name(name), _string(path), _name(key), tuple(columns), span=self.span)

    def column(self, children: Children) -> tuple[str, str]:
        heading, name = children
        return _name(heading), _name(name or heading)

    def combine(self, children: Children) -> tree.Combine:
        *names, way = children
        if way.text not in (ways := get_args(tree.Way)):
            hint = did_you_mean(way.text, ways, f"the ways are {', '.join(ways)}")
            raise _fault("syntax", f"{way.text} is not a way to combine rules", way, hint)
        return tree.Combine(tuple(map(_bare_atom, names)), way.text, span=self.span)

    def unchained(self, children: Children) -> tree.Unchained:
        return tree.Unchained(tuple(map(_bare_atom, children)), span=self.span)

    def observable(self, children: Children) -> tree.Observable:
        return tree.Observable(*zip(*children, strict=True), span=self.span)

    def question(self, children: Children) -> tuple[Atom, str]:
        name, words = children
        return _bare_atom(name), _string(words) if words else ""

    def quantifier(self, children: Children) -> tuple[Token, tuple[Var, ...]]:
        return children[0], tuple(Var(token.text) for token in children[1:])

    def conjunction(self, children: Children) -> tuple[Any, ...]:
        return tuple(children)

    choice = conjunction

    def positive(self, children: Children) -> Literal:
        atom, lag = children
        if lag is None:
            return Literal(atom, span=atom.span)
        return Literal(atom, "=", TRUE, _lag(lag), span=between(atom.span, lag))

    def negative(self, children: Children) -> Literal:
        sign, atom, lag = children
        return Literal(atom, "=", FALSE, _lag(lag), span=between(sign, lag or atom.span))

    def comparison(self, children: Children) -> tree.Condition:
        first, operator, second = children
        if type(first) is Atom and type(second) is Token:  # this and the next are the commonest
            return Literal(first, operator.text, _term(second), span=between(first.span, second))
        if type(first) is type(second) is Atom and not second.args and operator.text == "=":
            span = between(first.span, second.span)
            return Literal(first, "=", constant(second.name), span=span)
        left = Reading(first, span=first.span) if isinstance(first, Atom) else _operand(first).value
        op, span = operator.text, between(first.span, second.span)
        right: Expression
        if (
            isinstance(second, Atom)
            and not second.args
            and (second.span.text.startswith('"') or tree.is_value_place(left, op))
        ):
            right = constant(second.name)
        else:
            right = _operand(second).value
        if isinstance(left, Reading) and not isinstance(right, tree.Node):
            return Literal(left.atom, op, right, left.lag, span=span)
        return tree.Comparison(left, op, right, span=span)

    def arithmetic(self, children: Children) -> Any:
        left, op, right = children
        return _arithmetic(_operand(left), op.text, _operand(right))

    def negated(self, children: Children) -> Any:
        sign, operand = children
        if isinstance(operand, Token) and operand.type == "NUMBER":
            return _operand(self.signed(children))
        return _arithmetic(_Operand(0, sign.span), "-", _operand(operand))

    def bracketed(self, children: Children) -> Any:
        opening, inner, closing = children
        return _operand(inner)._replace(span=between(opening, closing))

    def lagged(self, children: Children) -> Any:
        atom, lag = children
        span = between(atom.span, lag)
        return _Operand(Reading(atom, _lag(lag), span=span), span)

    def atom(self, children: Children) -> Atom:
        name = children[0]
        args = tuple(map(_term, children[1:-1])) if len(children) > 1 else ()
        return Atom(_name(name), args, span=between(name, children[-1]))

    def signed(self, children: Children) -> Any:
        dash, number = children
        return number._replace(text="-" + number.text, start=dash.start)


_DEEPEST = 150  # operations within one another, so that recursion over an expression is safe


class _Operand(NamedTuple):
    """An expression while it is being parsed. Its span takes in its brackets."""

    value: Expression
    span: Span
    depth: int = 0


def _operand(child: _Operand | Atom | Token) -> _Operand:
    """An atom stands for its variable's value, unless it is a date in quotes."""
    if isinstance(child, _Operand):
        return child
    if not isinstance(child, Atom):
        return _Operand(_term(child), child.span)
    is_date = not child.args and instant(child.name) is not None
    return _Operand(child.name if is_date else Reading(child, span=child.span), child.span)


def _arithmetic(left: _Operand, op: str, right: _Operand) -> _Operand:
    span, depth = between(left.span, right.span), max(left.depth, right.depth) + 1
    if depth > _DEEPEST:
        hint = "name parts of it with define"
        raise RuleError(Diagnostic("syntax", "this expression is too long", span, hint))
    return _Operand(tree.Arithmetic(left.value, op, right.value, span=span), span, depth)


def _effects(conditions: Sequence[Any]) -> tuple[Any, ...]:
    """The conditions as effects: `X = expression` is a Calculation."""
    return tuple(
        tree.Calculation.of(one.left.atom, one.right, one.span)
        if isinstance(one, tree.Comparison)
        and isinstance(one.left, Reading)
        and (one.op, one.left.lag) == ("=", 0)
        else one
        for one in conditions
    )


def between(first: Span | Token, last: Span | Token) -> Span:
    return new_span((first.block, first.start, last.end))


def _fault(code: str, message: str, token: Token, hint: str) -> RuleError:
    return RuleError(Diagnostic(code, message, token.span, hint))


def _require_space(arrow: Token) -> None:
    before = arrow.block.text[arrow.start - 1] if arrow.start else " "
    if not before.isspace() and before not in ".=" and arrow.text != "→":
        raise _fault("arrow-touches-name", "an arrow needs a space before it", arrow, ARROW_HINT)


def _probability(token: Token) -> float:
    value = float(token.text)
    if value > 1:
        hint = (
            f"for {token.text}%, write {value / 100:g}"
            if 2 <= value <= 100
            else "write 0.7 for 70%"
        )
        raise _fault(
            "probability-range", f"a probability is from 0 to 1, not {token.text}", token, hint
        )
    return value


def _lag(token: Token | None) -> int:
    if token is None:
        return 0
    if steps := int("".join(filter(str.isdigit, token.text))):
        return steps
    raise _fault("misplaced-lag", "a lag is at least one step", token, "leave it out to mean now")


def _string(token: Token) -> str:
    if "\\" not in token.text and token.text.isascii():
        return token.text[1:-1]
    try:
        text: str = json.loads(token.text, strict=False)
        text.encode()  # rejects a lone surrogate, which could not be printed
    except ValueError:
        hint = 'quoted text uses JSON escapes: \\\\ for a backslash, \\" for a quote'
        raise _fault("syntax", "this text has a faulty escape", token, hint) from None
    return text


def _name(token: Token) -> str:
    return token.text if token.type == "NAME" else normalize("NFC", _string(token))


def _bare_atom(token: Token) -> Atom:
    return Atom(_name(token), span=token.span)


def _term(token: Token) -> Term:
    if token.type == "NAME":
        return token.text
    if token.type in ("VARIABLE", "BLANK"):
        return Var(token.text)
    if token.type == "DATE" and instant(token.text) is None:
        raise _fault("syntax", "there is no such date", token, "write year-month-day: 2025-06-01")
    return constant(_string(token) if token.type == "STRING" else token.text)


def _constants(children: Sequence[Token]) -> tuple[Constant, ...]:
    constants = []
    for token in children:
        if isinstance(term := _term(token), Var):
            raise _fault(
                "placeholder", "_ only marks an argument's place", token, 'for text, write "_"'
            )
        constants.append(term)
    return tuple(constants)


def _with_blanks(atom: Atom) -> Atom:
    return evolve(atom, args=(BLANK,) * len(atom.args))
