"""`:match`: the bindings of a rule or of some conditions."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import cast

from attrs import evolve

from ruledsl.api.knowledge import KnowledgeBase
from ruledsl.display.parts import Cell, Chance, Grid
from ruledsl.program import queries as asking
from ruledsl.program.model import Program, Signature
from ruledsl.program.normalise import Normaliser
from ruledsl.program.signatures import YES_NO
from ruledsl.repl.editing import numbered, statement_in
from ruledsl.repl.session import Session, refusal
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import NOWHERE, Block, RuleError
from ruledsl.syntax.lexer import tokens
from ruledsl.syntax.parser import parse_atom
from ruledsl.syntax.tree import ActionRule, Atom, BeliefRule, Definition, Item, Literal, Query, Var

Match = tuple[Sequence[Constant], float]


def match(session: Session, text: str) -> None:
    """The bindings that fit a rule or some conditions.

    Give a rule whole, or by its number in :list.
    In conditions, a name that is no object or value is a logical variable: `:match On(x, y)`.
    """
    program = session.draft.program
    query, acting = _query(session, text)
    if acting is None:
        acting = bool(program.action_rules) and _names(query).isdisjoint(program.concluded)
    found = list((_in_state if acting else _believed)(session, query))
    found.sort(key=lambda one: (-round(one[1], 9), [(isinstance(v, str), v) for v in one[0]]))
    header = (*(variable.name for variable in query.variables), "chance" if acting else "support")
    rows: list[tuple[Cell, ...]] = [
        (*map(printer.term, values), Chance(chance)) for values, chance in found
    ]
    session.say(Grid(header, rows))
    if not rows:
        session.note("Nothing matches.")


def _names(query: Query) -> set[str]:
    return {one.atom.name for one in query.conditions if isinstance(one, Literal)}


def _query(session: Session, text: str) -> tuple[Query, bool | None]:
    """What to match, and whether it is read in a state, if the text settles that."""
    program = session.draft.program
    types = {token.type for token in tokens(Block("", 1, text))}
    chosen = numbered(session.draft, text)
    if not chosen and types.isdisjoint(("ARROW", "DEFINED_AS")):
        return _checked(program, _quantified(text, program)), None
    rule, *others = chosen or [statement_in(text)]
    if others or not isinstance(rule, BeliefRule | ActionRule | Definition | Item):
        raise refusal("expected one rule, or conditions", "write :match 3, or :match On(x, y)")
    terms = [term for condition in rule.conditions for term in condition.terms]
    rewrite = Normaliser.of(terms, program.signatures, program.defined)
    variables = (*dict.fromkeys(t for t in terms if isinstance(t, Var)), *rewrite.variables)
    for one in rule.conditions:
        if isinstance(one, Literal):
            if one.lag and one.lag not in _lags(program):
                raise refusal("no rule here looks that far back", "add the rule, then match it")
            own = tuple(dict.fromkeys(term for term in one.terms if isinstance(term, Var)))
            _checked(program, program.show(Query((evolve(one, lag=0),), own)))
    acting = None if isinstance(rule, Definition) else not isinstance(rule, BeliefRule)
    return Query(rewrite.conditions(rule.conditions), variables), acting


def _lags(program: Program) -> set[int]:
    conditions = (one for rule in program.action_rules for one in rule.conditions)
    return {one.lag for one in conditions if isinstance(one, Literal)}


def _checked(program: Program, text: str) -> Query:
    try:
        return asking.query(program, text)
    except RuleError as error:  # the text is no longer quite what was typed
        raise RuleError(*(evolve(fault, span=NOWHERE) for fault in error.diagnostics)) from None


def _quantified(text: str, program: Program) -> str:
    """The conditions under `exists`, which takes in each `_` and each term that names nothing."""
    found = tokens(Block("", 1, text), statement=False)
    if found and found[0].type in ("FORALL", "EXISTS"):
        return "exists " + text[found[0].end :].lstrip()
    known = {*program.objects, *program.signatures}
    known.update(value for signature in program.signatures.values() for value in signature.values)
    names: dict[str, None] = {}
    pieces, done, depth, blanks = [], 0, 0, count(1)
    for before, token in zip([None, *found], found, strict=False):
        depth += (token.type == "OPEN") - (token.type == "CLOSE")
        is_term = depth or (before and before.type == "OPERATOR")
        if token.type == "BLANK":
            name = f"_{next(blanks)}"
            pieces += [text[done : token.start], name]
            names[name], done = None, token.end
        elif is_term and token.type == "NAME" and token.text not in known:
            names[token.text] = None
    return f"exists {' '.join(names)}. " * bool(names) + "".join(pieces) + text[done:]


def _in_state(session: Session, query: Query) -> Iterator[Match]:
    for binding, chance in session.state.present.bindings(query):
        yield [binding[variable] for variable in query.variables], chance


def _believed(session: Session, query: Query) -> Iterator[Match]:
    """A certain rule with these conditions is believed as far as they are supported."""
    program = session.state.kb_for(_names(query)).program
    name = "match" + "_" * max(map(len, program.signatures), default=0)
    probe = BeliefRule(query.conditions, 1.0, Literal(Atom(name, query.variables)), query.variables)
    probing = evolve(
        program,
        belief_rules=(*program.belief_rules, probe),
        signatures={
            **program.signatures,
            name: Signature(name, len(query.variables), YES_NO, True),
        },
        concluded=program.concluded | {name},
    )
    for belief in KnowledgeBase(probing).infer(query=name, method="ml"):
        if belief.lower > 0:
            yield cast(Sequence[Constant], parse_atom(belief.proposition).args), belief.lower
