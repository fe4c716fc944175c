"""ProbLog to belief rules, clause for clause. `causes` gives them the distribution semantics.

An annotated disjunction becomes a variable for its choice, and a certain rule for each head.
"""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from ruledsl.convert.errors import fault
from ruledsl.convert.names import NameMangler
from ruledsl.convert.parsing import Imported
from ruledsl.convert.problog.checks import check
from ruledsl.convert.problog.clauses import (
    Head,
    ProblogClause,
    ProblogProgram,
    evaluated,
    unsupported,
)
from ruledsl.convert.problog.specialisation import specialise
from ruledsl.convert.problog.terms import comments, read_terms
from ruledsl.diagnostics import Block, Span
from ruledsl.limits import Limits
from ruledsl.program.logic import general_terms, is_ground, logical_variables, mirrored
from ruledsl.syntax.constants import FALSE, TRUE, Constant, spell
from ruledsl.syntax.tree import (
    BLANK,
    TOLERANCE,
    Arithmetic,
    Atom,
    BeliefChoice,
    BeliefRule,
    Combine,
    Comparison,
    Condition,
    Fact,
    Literal,
    ObjectDeclaration,
    Percept,
    Statement,
    Var,
    VarDeclaration,
)

Line = Statement | str

LITERAL_CHECKS = (
    "similar-name",
    "impossible-condition",
    "redundant-condition",
    "cross-product",
    "self-support",
    "duplicate-rule",
    "unused-declaration",
)
"""The lint checks that would take for a slip what a ProbLog program means literally."""


def import_problog(file: Block, limits: Limits) -> Imported:
    program = ProblogProgram(read_terms(file), limits)
    if not program.defined:
        hint = "a ProbLog program has clauses such as `0.3::rain.`"
        raise fault("problog", "the file has no clause", Span(file, 0, 0), hint)
    check(program)
    return Imported(_Translation(program, file).lines())


def _probabilities(clause: ProblogClause) -> list[float]:
    values = [evaluated(head.probability) for head in clause.heads]
    numbers = [float(f"{p:.12g}") for p in values if isinstance(p, int | float)]
    if len(numbers) < len(values):
        raise unsupported(
            "this probability", clause.span, "write a number, or have the body bind one"
        )
    if min(numbers) < 0 or sum(numbers) > 1 + TOLERANCE:
        hint = "each is from 0 to 1, and those of one clause sum to at most 1"
        raise fault("problog", "these probabilities are impossible", clause.span, hint)
    return numbers


class _Translation:
    def __init__(self, program: ProblogProgram, file: Block) -> None:
        self.program, self.file = program, file
        self.clauses, self.evidence, self.asked, self.objects = specialise(program, file)
        self.by_name: dict[str, list[ProblogClause]] = defaultdict(list)
        for clause in self.clauses:
            for head in clause.heads:
                self.by_name[head.literal.atom.name].append(clause)
        observed = {literal.atom.name for literal in self.evidence}
        self.stated = {
            n
            for n, its_clauses in self.by_name.items()
            if n not in observed and _are_facts(its_clauses)
        }
        """The names whose clauses can all be facts."""

    def lines(self) -> list[Line]:
        """The header, then the statements and comments in their order, with paragraphs kept."""
        blocks: list[tuple[int, Sequence[Line]]] = [
            (start, [text]) for start, text in comments(self.file) if text
        ]
        blocks += ((one.span.start, [Fact.certain(one)]) for one in self.evidence)
        blocks += ((clause.span.start, list(self._statements(clause))) for clause in self.clauses)
        lines: list[Line] = []
        previous = 0
        for start, block in sorted(blocks, key=lambda pair: pair[0]):
            # An arrow right below a fact would look like its continuation.
            arrow = isinstance(first_line := block[0], BeliefRule) and not first_line.conditions
            apart = arrow and bool(lines) and isinstance(lines[-1], Fact)
            apart = apart or "\n\n" in self.file.text[previous:start]
            lines += [*[""] * apart, *block]
            previous = start
        return [*self._command(), "", *self._declarations(), "", *lines]

    def _command(self) -> Iterator[str]:
        """A comment with the command that asks the queries."""
        path = PurePath(self.file.path.removesuffix(".gz")).stem.strip("<>-") or "model"
        options = (word for atom in self.asked for word in ("--query", str(atom)))
        if self.asked:
            yield shlex.join(["ruledsl", "infer", f"{path}.rules", *options])
        for (spelt, arity), name in self.program.names.items():
            if name != spelt:
                yield f"{name} stands for {spelt}/{arity}"

    def _declarations(self) -> Iterator[Statement]:
        read = [literal for clause in self.clauses for literal in clause.literals]
        facts = {c.heads[0].literal.atom for name in self.stated for c in self.by_name[name]}
        # What is not stated is false only under `causes`, or by a base rate of 0.
        clauseless = {one.atom.name: one.atom for one in read if one.atom.name not in self.by_name}
        for name, atom in clauseless.items():
            yield VarDeclaration(Atom(name, (BLANK,) * len(atom.args)), (TRUE, FALSE))
        closed = {one.atom.name for one in read if one.value == FALSE}
        names = [name for name in self.by_name if name not in self.stated or name in closed]
        if names := [*names, *clauseless]:
            yield Combine(tuple(map(Atom, names)), "causes")
        for atom in self.asked:
            stated = atom in facts or (atom.name in self.stated and not is_ground(atom))
            if not stated and atom.name not in names:
                variables = iter(general_terms(len(atom.args)))
                args = tuple(next(variables) if term == BLANK else term for term in atom.args)
                yield BeliefRule((), 0.0, Literal(Atom(atom.name, args)), logical_variables(args))
        named = {term for atom in facts for term in atom.args}
        # A single letter that only rules name would look like a forgotten logical variable.
        atoms = (head.literal.atom for clause in self.clauses for head in clause.heads)
        written = (term for atom in (*atoms, *(one.atom for one in read)) for term in atom.args)
        named.update(term for term in written if not isinstance(term, str) or len(term) > 1)
        if objects := [one for one in self.objects if one not in named]:
            yield ObjectDeclaration(tuple(objects))

    def _statements(self, clause: ProblogClause) -> Iterator[Statement]:
        probabilities, clause = _probabilities(clause), self._with_lower_case(clause)
        body = tuple(map(_variable_first, clause.body))
        first = clause.heads[0].literal
        if first.atom.name in self.stated:
            yield Fact((Percept(probabilities[0], (first,)),))
        elif len(clause.heads) == 1:
            yield BeliefRule(body, probabilities[0], first, clause.variables)
        else:
            yield from self._disjunction(clause._replace(body=body), probabilities)

    def _disjunction(
        self, clause: ProblogClause, probabilities: list[float]
    ) -> Iterator[Statement]:
        """The choice is made wherever the certain conditions hold, and the others let it act."""
        variables, values = clause.variables, _labels(clause.heads)
        name = self.program.new_name(f"{clause.heads[0].literal.atom.name}_choice")
        if (rest := 1 - sum(probabilities)) > TOLERANCE:
            values.append(NameMangler(".+", map(spell, values)).unused("none"))
            probabilities = [*probabilities, float(f"{rest:.12g}")]
        chosen = [Literal(Atom(name, variables), "=", value) for value in values]
        certain = self.program.certain_conditions(clause)
        yield VarDeclaration(Atom(name, (BLANK,) * len(variables)), tuple(values))
        yield BeliefChoice(certain, tuple(probabilities), tuple(chosen), variables)
        uncertain = [c for c in clause.body if c not in certain]
        for head, choice in zip(clause.heads, chosen, strict=False):
            yield BeliefRule((*uncertain, choice), 1.0, head.literal, variables)

    def _with_lower_case(self, clause: ProblogClause) -> ProblogClause:
        """Renames the logical variables, apart from every name in the file."""
        if not clause.variables:
            return clause
        names = NameMangler(".+", self.program.spellings)
        stems = (v.name.partition("#")[0].strip("_").lower() or "any" for v in clause.variables)
        renamed = (Var(names.unused(stem if stem[:1].isalpha() else f"v{stem}")) for stem in stems)
        return clause.bind(dict(zip(clause.variables, renamed, strict=True)))


def _are_facts(clauses: Sequence[ProblogClause]) -> bool:
    plain = {
        clause.heads[0].literal.atom
        for clause in clauses
        if len(clause.heads) == 1
        and not (clause.body or clause.variables)
        and clause.heads[0].literal.value == TRUE
    }
    return len(plain) == len(clauses)


def _variable_first(condition: Condition) -> Condition:
    """A comparison starts with a logical variable, since a name there would be a variable."""
    if isinstance(condition, Comparison) and not isinstance(condition.left, Var | Arithmetic):
        return mirrored(condition)
    return condition


def _labels(heads: Sequence[Head]) -> list[Constant]:
    """A value for each head: what tells it from the others, or else its position."""
    rows = [(head.literal.atom.name, *head.literal.atom.args) for head in heads]
    for column in zip(*rows, strict=False):
        constants = [term for term in column if not isinstance(term, Var)]
        if len(set(constants)) == len(heads):
            return constants
    return list(range(1, len(heads) + 1))
