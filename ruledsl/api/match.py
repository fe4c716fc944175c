"""`match`: the bindings that fit some conditions, in a state or by the beliefs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, cast

from attrs import evolve, frozen

from ruledsl.api.arguments import refusal
from ruledsl.api.draft import Draft, parse_statement
from ruledsl.diagnostics import NOWHERE, Block, RuleError
from ruledsl.display.parts import Cell, Chance, Grid, Part, Styled
from ruledsl.display.result import Result
from ruledsl.program import queries
from ruledsl.program.logic import logical_variables
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.lexer import tokens
from ruledsl.syntax.parser import parse_atom
from ruledsl.syntax.tree import (
    BLANK,
    ActionRule,
    BeliefStatement,
    Definition,
    Item,
    Query,
    guards_of,
    reads,
)

if TYPE_CHECKING:
    from ruledsl.belief.results.beliefs import Beliefs
    from ruledsl.dynamics.distribution import Distribution


@frozen(eq=False)
class MatchTable(Result):
    """Pairs of a binding, by variable name, and its probability. The likeliest comes first."""

    variables: tuple[str, ...]
    measure: str
    """Either "support" by beliefs, or "chance" in a state."""
    rows: Sequence[tuple[Sequence[Constant], float]]

    @classmethod
    def of(
        cls, query: Query, measure: str, rows: Iterable[tuple[Sequence[Constant], float]]
    ) -> MatchTable:
        ranked = sorted(rows, key=lambda r: (-round(r[1], 9), [(type(v) is str, v) for v in r[0]]))
        return cls(tuple(variable.name for variable in query.variables), measure, ranked)

    def __iter__(self) -> Iterator[tuple[dict[str, Constant], float]]:
        return ((dict(zip(self.variables, values, strict=True)), p) for values, p in self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def parts(self) -> Iterable[Part]:
        rows: list[tuple[Cell, ...]] = [
            (*map(printer.term, values), Chance(p)) for values, p in self.rows
        ]
        yield Grid((*self.variables, self.measure), rows)
        if not rows:
            yield Styled("Nothing matches.", "quiet")


def parse_match(draft: Draft, text: str) -> tuple[Query, bool]:
    """The conditions to match, and whether they are read in a state rather than from beliefs."""
    program = draft.program
    types = {token.type for token in tokens(Block("", 1, text))}
    chosen = [draft.statements[number - 1] for number in draft.numbers_in(text)]
    if not chosen and types.isdisjoint(("ARROW", "DEFINED_AS")):
        query = _checked(program, _quantified(text, program))
    else:
        rule, *others = chosen or [parse_statement(text)]
        if others or not isinstance(rule, BeliefStatement | ActionRule | Definition | Item):
            raise refusal("expected one rule, or conditions", "write :match 3, or :match On(x, y)")
        query = _conditions_of(rule, program)
        if not isinstance(rule, Definition):
            return query, not isinstance(rule, BeliefStatement)
    return query, bool(program.action_rules) and _names_read(query).isdisjoint(program.concluded)


def _names_read(query: Query) -> set[str]:
    return {one.atom.name for one in reads(query.conditions)}


def match_in_state(query: Query, state: Distribution) -> MatchTable:
    rows = (([binding[v] for v in query.variables], p) for binding, p in state.bindings(query))
    return MatchTable.of(query, "chance", rows)


def match_in_beliefs(query: Query, probes: Beliefs) -> MatchTable:
    rows = (
        (cast(Sequence[Constant], parse_atom(belief.proposition).args), belief.lower)
        for belief in probes
        if belief.lower > 0
    )
    return MatchTable.of(query, "support", rows)


def _conditions_of(
    rule: BeliefStatement | ActionRule | Definition | Item, program: Program
) -> Query:
    """A rule's conditions, checked and normalised. The rule need not be in the program."""
    written = (
        *(guards_of(rule) if isinstance(rule, BeliefStatement | ActionRule) else ()),
        *rule.conditions,
    )
    for one in reads(written):
        if one.lag and one.lag not in _lags(program):
            raise refusal("no rule here looks that far back", "add the rule, then match it")
    variables = logical_variables(term for one in written for term in one.terms if term != BLANK)
    return queries.checked(program, Query(written, variables))


def _lags(program: Program) -> set[int]:
    conditions = (one for rule in program.action_rules for one in rule.conditions)
    return {one.lag for one in reads(conditions)}


def _checked(program: Program, text: str) -> Query:
    try:
        return queries.query(program, text)
    except RuleError as error:  # the text was rewritten, so its spans would mislead
        raise RuleError(*(evolve(fault, span=NOWHERE) for fault in error.diagnostics)) from None


def _quantified(text: str, program: Program) -> str:
    """The conditions under an `exists` that binds each `_` and each unknown name."""
    lexed = tokens(Block("", 1, text), statement=False)
    if lexed and lexed[0].type in ("FORALL", "EXISTS"):
        return "exists " + text[lexed[0].end :].lstrip()
    known = {*program.objects, *program.signatures}
    known.update(value for signature in program.signatures.values() for value in signature.values)
    names: dict[str, None] = {}
    pieces, done, depth, blanks = [], 0, 0, count(1)
    for before, token in zip([None, *lexed], lexed, strict=False):
        depth += (token.type == "OPEN") - (token.type == "CLOSE")
        is_term = depth or (before and before.type == "OPERATOR")
        if token.type == "BLANK":
            name = f"_{next(blanks)}"
            pieces += [text[done : token.start], name]
            names[name], done = None, token.end
        elif is_term and token.type == "NAME" and token.text not in known:
            names[token.text] = None
    return f"exists {' '.join(names)}. " * bool(names) + "".join(pieces) + text[done:]
