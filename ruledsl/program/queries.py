"""Parses queries, propositions and actions, and checks them against a program's names."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from attrs import evolve

from ruledsl.diagnostics import NOWHERE, Diagnostic, RuleError, did_you_mean
from ruledsl.program.expressions import Desugarer, fresh_variables, resolved, without_blanks
from ruledsl.program.logic import is_denial, is_ground, logical_variables
from ruledsl.program.measurements import as_reading, as_test, concluded_tests, variable_of_test
from ruledsl.program.model import Program, Signature
from ruledsl.program.normalise import Normaliser, canonical_literal
from ruledsl.program.signatures import arity_clash, unknown, value_fault
from ruledsl.program.sorts import sort_of
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE, Constant, instant
from ruledsl.syntax.parser import parse_atom, parse_fact, parse_literal, parse_query
from ruledsl.syntax.tree import (
    BLANK,
    ORDERINGS,
    Atom,
    Condition,
    Fact,
    Literal,
    Query,
    Var,
    conditions_of,
    reads,
)

_plain_fact = lru_cache(1024)(parse_fact)  # a loop gives the same few facts again and again


def query(
    program: Program, text: str, origin: str = "--query", objects: Iterable[Constant] = ()
) -> Query:
    """A conjunction to test in a state, normalised like a rule's conditions.

    `objects` are those that the state names besides the program's.
    """
    return checked(program, parse_query(text, origin, blanks=True), objects)


def observation(program: Program, text: str) -> Query:
    """A `query` that was seen to hold. A measured number stands for the test that it settles."""
    seen = query(program, text, "--see")
    conditions = (
        as_reading(one, concluded_tests(program, one.atom.name))
        if isinstance(one, Literal)
        else one
        for one in seen.conditions
    )
    return evolve(seen, conditions=tuple(conditions))


def checked(program: Program, asked: Query, objects: Iterable[Constant] = ()) -> Query:
    """`query`, for conditions that are parsed already."""
    names = {name for name in program.signatures if program.defined.get(name) != "the"}
    written = [resolved(one, names) for one in asked.conditions]
    for one in reads(written):
        _check(program, one if isinstance(one, Literal) else Literal(one.atom, "=", BLANK), objects)
    fresh = fresh_variables(asked.variables)
    named = tuple(_without_blanks(program, one, fresh) for one in written)
    variables = logical_variables((*asked.variables, *(t for one in named for t in one.terms)))
    asked = evolve(asked, conditions=named, variables=variables)
    terms = [term for condition in asked.conditions for term in condition.terms]
    rewrite = Normaliser.of(terms, program.signatures, program.defined)
    tests = concluded_tests(program)
    conditions = tuple(
        (isinstance(one, Literal) and as_test(one, tests)) or one
        for one in rewrite.conditions(asked.conditions)
    )
    return evolve(asked, conditions=conditions, variables=asked.variables + rewrite.variables)


def _without_blanks(program: Program, one: Condition, fresh: Iterator[Var]) -> Condition:
    """A question can add no definition, so it can deny `_` only as some rule does."""
    if BLANK not in one.terms:
        return one
    if isinstance(one, Literal):
        if not is_denial(one):
            return without_blanks(one, fresh)
        if (denial := Desugarer((), []).projection(one)).atom.name in program.defined:
            return denial
    hint = "name it in the file, such as define Owner(x) := Owns(x, _), and ask about that"
    raise RuleError(Diagnostic("placeholder", "a question cannot use _ here", one.span, hint))


def is_conjunction(program: Program, text: str, origin: str = "--query") -> bool:
    """Whether a query to the belief rules joins several conditions."""
    joins = "&" in text and text not in program.signatures
    return joins and len(parse_query(text, origin).conditions) > 1


def is_event(program: Program, text: str) -> bool:
    """Whether a query asks for one probability over several values: `A & B`, or `Level >= 2`."""
    if is_conjunction(program, text):
        return True
    claim = valued_pattern(program, text)
    return claim.op in ORDERINGS and is_ground(claim.atom)


def fact(program: Program, text: str, origin: str) -> Fact:
    """A fact that is given outside a file. It may state a test that rules conclude."""
    if not (tests := concluded_tests(program)):
        return _plain_fact(text, origin)

    def read(literal: Literal) -> Literal:
        if not (test := as_test(literal, tests)):
            return literal
        # As a plain name it prints in quotes, which is how a file can hold this fact.
        return evolve(test, atom=evolve(test.atom, name=str(test.atom.name)))

    return parse_fact(text, origin, read)


def ground_literals(asked: Query) -> list[Literal]:
    """The literals of a conjunction that belief rules are to answer, which must be ground."""
    literals = [c for c in asked.conditions if isinstance(c, Literal) and not c.lag]
    if len(literals) < len(asked.conditions) or any(
        isinstance(term, Var) for literal in literals for term in literal.terms
    ):
        message = "belief rules answer only a conjunction that names each variable and value"
        hint = "conclude a new name from these conditions, and ask about that"
        raise RuleError(Diagnostic("usage", message, asked.span, hint))
    return literals


def proposition(program: Program, text: str, origin: str = "<proposition>") -> Literal:
    """One ground literal. A bare atom of a variable with values comes back with the value BLANK."""
    literal = _open_valued(program, parse_literal(text, origin))
    _check(program, literal)
    literal = as_test(literal, concluded_tests(program)) or literal
    return canonical_literal(literal, program.signatures)


def claim(program: Program, text: str, origin: str = "<proposition>") -> Literal:
    """A `proposition`, in which a bare measurement stands for the test that rules conclude."""
    literal = proposition(program, text, origin)
    if literal.value == BLANK and (test := variable_of_test(program, literal.atom)) != literal.atom:
        return Literal(test, span=literal.span)
    return literal


def pattern(program: Program, text: str, origin: str = "--query") -> Atom:
    """A name or an atom, as an atom with BLANK for any argument."""
    return valued_pattern(program, text, origin).atom


def valued_pattern(program: Program, text: str, origin: str = "--query") -> Literal:
    """A pattern with the value that it names, or with BLANK if it names none."""
    if known := program.signatures.get(text):  # a column's name needs no quotes
        return Literal(Atom(known.name, (BLANK,) * known.arity), "=", BLANK)
    literal = parse_literal(text, origin, blanks=True)
    atom = literal.atom
    if literal.value == TRUE and literal.span == atom.span:
        literal = evolve(literal, value=BLANK)
    if not atom.args:
        atom = evolve(atom, args=(BLANK,) * _signature(program, atom).arity)
    literal = evolve(literal, atom=atom)
    _check(program, literal)
    return as_test(literal, concluded_tests(program)) or literal


def action(
    program: Program, text: str, origin: str = "--do", objects: Iterable[Constant] = ()
) -> Atom:
    """A ground action. An argument may be a deictic name, which only a state can resolve."""
    is_name = program.actions.get(text) == 0  # a shell has taken the quotes of "go left" or "3"
    atom = parse_atom(printer.quote(text) if is_name else text, origin)
    if atom.name not in program.actions:
        otherwise = f"declare it with: action {printer.name(atom.name)}"
        if program.belief_rules and not program.actions:
            otherwise = "this file has no action rules; infer asks its belief rules"
        raise RuleError(unknown("action", atom.name, atom.span, program.actions, otherwise))
    if len(atom.args) != program.actions[atom.name]:
        raise RuleError(
            arity_clash(atom.name, len(atom.args), atom.span, program.actions[atom.name], NOWHERE)
        )
    check_objects(program, atom, objects)
    return atom


def unknown_names(program: Program, given: Iterable[Fact]) -> Iterator[Diagnostic]:
    """Warnings for given names and values that the program never mentions: they change nothing."""
    for literal in (literal for fact in given for literal in fact.literals):
        name, value = literal.atom.name, literal.value
        if (known := program.signatures.get(name)) is None:
            message = f"nothing else mentions {printer.name(name)}"
            hint = did_you_mean(printer.name(name), map(printer.name, program.signatures))
            yield Diagnostic("unknown-name", message, literal.span, hint, "warning")
        elif like := _object_in_another_case(program, literal.atom):
            message = f"nothing else mentions {printer.term(like[0])}"
            hint = f"did you mean {printer.term(like[1])}?"
            yield Diagnostic("unknown-object", message, literal.span, hint, "warning")
        elif isinstance(value, str) and value not in known.values:
            spellings = () if instant(value) is not None else map(printer.term, known.values)
            hint = did_you_mean(printer.term(value), spellings)
            if not hint and _compared_with_numbers(program, name):
                hint = f"the rules compare {printer.name(name)} with numbers"
                hint += f", and this is {sort_of(value)}"
            if hint:
                message = f"nothing else gives {printer.name(name)} the value {printer.term(value)}"
                yield Diagnostic("unknown-value", message, literal.span, hint, "warning")


def _object_in_another_case(program: Program, atom: Atom) -> tuple[str, str] | None:
    """A new argument, and the object from which it differs only in letter case."""
    new = {t.casefold(): t for t in atom.args if isinstance(t, str) and t not in program.objects}
    texts = (one for one in program.objects if isinstance(one, str)) if new else ()
    return next(((new[key], one) for one in texts if (key := one.casefold()) in new), None)


def _compared_with_numbers(program: Program, name: str) -> bool:
    conditions = (c for statement in program.statements for c in conditions_of(statement))
    return bool(concluded_tests(program, name)) or any(
        c.op in ORDERINGS
        and isinstance(c, Literal)
        and c.atom.name == name
        and not isinstance(c.value, str)
        for c in conditions
    )


def _open_valued(program: Program, literal: Literal) -> Literal:
    bare = literal.value == TRUE and literal.span == literal.atom.span
    return (
        evolve(literal, value=BLANK)
        if bare and not _signature(program, literal.atom).yes_no
        else literal
    )


def _signature(program: Program, atom: Atom) -> Signature:
    if atom.name not in program.signatures:
        raise RuleError(
            unknown(
                "variable", atom.name, atom.span, program.signatures.keys() - program.abbreviations
            )
        )
    return program.signatures[atom.name]


def _check(program: Program, literal: Literal, objects: Iterable[Constant] = ()) -> None:
    atom = literal.atom
    known = _signature(program, atom)
    if len(atom.args) != known.arity:
        raise RuleError(arity_clash(atom.name, len(atom.args), atom.span, known.arity, known.span))
    if program.defined.get(str(literal.value)) != "the" and (fault := value_fault(literal, known)):
        raise RuleError(fault)
    check_objects(program, atom, objects)


def check_objects(program: Program, atom: Atom, objects: Iterable[Constant] = ()) -> None:
    """Raises RuleError for an argument that nothing else names."""
    unlisted = [t for t in atom.args if not isinstance(t, Var) and t not in program.objects]
    if not unlisted:
        return
    deictic = (name for name, kind in program.defined.items() if kind == "the")
    values = (value for signature in program.signatures.values() for value in signature.values)
    loaded = (value for table in program.tables if table.values for value in table.values.values)
    known = {*program.objects, *program.unnamed, *objects, *deictic, *values, *loaded}
    for term in unlisted:
        if term not in known:
            otherwise = f"declare it with: object {printer.term(term)}"
            raise RuleError(unknown("object", term, atom.span, known, otherwise))
