"""ProbLog to belief rules, clause for clause. `causes` gives them the distribution semantics.

An annotated disjunction becomes a variable for its choice, and a certain rule for each head.
"""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import PurePath

from ruledsl.convert.errors import fault
from ruledsl.convert.names import NameMangler
from ruledsl.convert.parsing import Imported
from ruledsl.convert.problog.clauses import (
    Head,
    ProblogClause,
    ProblogProgram,
    evaluated,
    unsupported,
)
from ruledsl.convert.problog.tabling import Tabling
from ruledsl.convert.problog.terms import comments, read_terms
from ruledsl.diagnostics import Block, Span, did_you_mean
from ruledsl.limits import Limits
from ruledsl.program.logic import is_ground, logical_variables, match_atom, mirrored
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
    Expression,
    Fact,
    Literal,
    ObjectDeclaration,
    Percept,
    Statement,
    Var,
    VarDeclaration,
    terms_in,
)

Line = Statement | str


def import_problog(file: Block, limits: Limits) -> Imported:
    program = ProblogProgram(read_terms(file), limits)
    if not program.defined:
        hint = "a ProbLog program has clauses such as `0.3::rain.`"
        raise fault("problog", "the file has no clause", Span(file, 0, 0), hint)
    _check_defined(program)
    return Imported(_Translation(program, file).lines())


def _check_defined(program: ProblogProgram) -> None:
    """As in ProbLog, a predicate without clauses is an error if a goal leads to it."""
    reads: dict[str, list[Literal]] = defaultdict(list)
    for clause in program.clauses:
        for head in clause.heads:
            reads[head.literal.atom.name] += clause.literals
    goals = _goals(program)
    pending = [one for goal in goals for one in (goal.heads[0].literal, *goal.literals)]
    for literal in () if program.unknown_fails else pending:
        if (name := literal.atom.name) not in program.defined:
            otherwise = (
                "define it; of the built-ins, only tests, arithmetic, member and between work"
            )
            hint = did_you_mean(name, program.defined, otherwise)
            spelt, arity = next(key for key, given in program.names.items() if given == name)
            raise fault("problog", f"{spelt}/{arity} has no clauses", literal.span, hint)
        pending += reads.pop(name, ())


def _goals(program: ProblogProgram) -> list[ProblogClause]:
    """The queries and the evidence. Without queries, every head is asked for."""
    heads = (ProblogClause((h,), (), c.span) for c in program.clauses for h in c.heads)
    return [*(program.queries or heads), *program.evidence]


def _operators(expression: Expression) -> set[str]:
    if not isinstance(expression, Arithmetic):
        return set()
    return {expression.op} | _operators(expression.left) | _operators(expression.right)


def _arithmetic(clause: ProblogClause) -> set[str]:
    tests = (c for c in clause.body if isinstance(c, Comparison))
    return {op for test in tests for side in (test.left, test.right) for op in _operators(side)}


def _needs_instances(clause: ProblogClause) -> bool:
    """Whether it has a probability that varies, or an operation that rules lack."""
    terms = (term for head in clause.heads for term in terms_in(head.probability))
    return bool(logical_variables(terms) or _arithmetic(clause) - set("+-*/"))


def _probabilities(clause: ProblogClause) -> list[float]:
    found = [evaluated(head.probability) for head in clause.heads]
    numbers = [float(f"{p:.12g}") for p in found if isinstance(p, int | float)]
    if len(numbers) < len(found):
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
        self.clauses = [
            instance
            for clause in program.clauses
            for instance in (self._instances(clause) if _needs_instances(clause) else [clause])
        ]
        self.evidence = [one for clause in program.evidence for one in self._observed(clause)]
        self.by_name: dict[str, list[ProblogClause]] = defaultdict(list)
        for clause in self.clauses:
            for head in clause.heads:
                self.by_name[head.literal.atom.name].append(clause)
        observed = {clause.heads[0].literal.atom.name for clause in self.evidence}
        self.stated = {
            n
            for n, its_clauses in self.by_name.items()
            if n not in observed and _are_facts(its_clauses)
        }
        """The names whose clauses can all be facts."""
        self.fixed = {name for name in self.stated if all(c.certain for c in self.by_name[name])}

    @cached_property
    def _tabling(self) -> Tabling:
        tabling = Tabling(self.program.clauses, self.program.limits)
        tabling.solve(_goals(self.program))
        return tabling

    def _instances(self, clause: ProblogClause) -> list[ProblogClause]:
        found = (instance.simplified() for instance in self._tabling.instances[clause])
        return list(dict.fromkeys(filter(None, found)))

    def _observed(self, clause: ProblogClause) -> list[ProblogClause]:
        """The ground evidence that a clause gives."""
        pending, seen = [clause], set[str]()
        for one in pending:
            if not one.certain or any(literal.value != TRUE for literal in one.literals):
                hint = "its conditions must be certain, and without negation"
                raise unsupported("this evidence", clause.span, hint)
            names = {literal.atom.name for literal in one.literals} - seen
            seen |= names
            if names:
                pending += (
                    c for c in self.program.clauses for h in c.heads if h.literal.atom.name in names
                )
        found = self._instances(clause) if clause.body else [clause]
        if not all(is_ground(one.heads[0].literal.atom) for one in found):
            raise unsupported("evidence with a variable", clause.span, "name each object")
        return found

    def _may_hold(self, atom: Atom) -> bool:
        ground, general = self._heads
        return atom in ground or any(match_atom(head, atom) is not None for head in general)

    @cached_property
    def _heads(self) -> tuple[set[Atom], set[Atom]]:
        """The ground heads, and the others."""
        heads = {head.literal.atom for clause in self.clauses for head in clause.heads}
        ground = set(filter(is_ground, heads))
        return ground, heads - ground

    def lines(self) -> list[Line]:
        """The header, then the statements and comments in their order, with paragraphs kept."""
        blocks: list[tuple[int, Sequence[Line]]] = [
            (start, [text]) for start, text in comments(self.file) if text
        ]
        stated: dict[Atom, ProblogClause] = {}
        for clause in self.evidence:
            literal = clause.heads[0].literal
            if literal.value == TRUE and not self._may_hold(literal.atom):
                hint = "no clause has such a head; check its arguments"
                raise fault("problog", "this evidence is impossible", clause.span, hint)
            if (first := stated.setdefault(literal.atom, clause)) is clause:
                blocks.append((clause.span.start, [Fact((Percept(1.0, (literal,)),))]))
            elif first.heads != clause.heads:
                raise fault("problog", "this evidence contradicts other evidence", clause.span)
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
        atoms = (query.heads[0].literal.atom for query in self.program.queries)
        asked = dict.fromkeys(
            str(a.bind(dict.fromkeys(logical_variables(a.args), BLANK))) for a in atoms
        )
        path = PurePath(self.file.path.removesuffix(".gz")).stem.strip("<>-") or "model"
        options = (word for text in asked for word in ("--query", text))
        if asked:
            yield shlex.join(["ruledsl", "infer", f"{path}.rules", *options])
        for (spelt, arity), name in self.program.names.items():
            if name != spelt:
                yield f"{name} stands for {spelt}/{arity}"

    def _declarations(self) -> Iterator[Statement]:
        read = [literal for clause in self.clauses for literal in clause.literals]
        goals = [goal.heads[0].literal for goal in (*self.program.queries, *self.evidence)]
        facts = {c.heads[0].literal.atom for name in self.stated for c in self.by_name[name]}
        clauseless = {one.atom.name: one.atom for one in (*read, *goals)}
        clauseless = {name: atom for name, atom in clauseless.items() if name not in self.by_name}
        for name, atom in clauseless.items():
            yield VarDeclaration(Atom(name, (BLANK,) * len(atom.args)), (TRUE, FALSE))
        # A name of facts alone needs the closed world only where something may find it false.
        closed = {one.atom.name for one in read if one.value == FALSE}
        closed |= {g.atom.name for g in goals if is_ground(g.atom) and g.atom not in facts}
        names = [n for n in (*self.by_name, *clauseless) if n not in self.stated or n in closed]
        if names:
            yield Combine(tuple(map(Atom, names)), "causes")
        named = {term for atom in facts for term in atom.args}
        # A single letter that only rules name would look like a forgotten logical variable.
        atoms = (head.literal.atom for clause in self.clauses for head in clause.heads)
        written = (term for atom in (*atoms, *(one.atom for one in read)) for term in atom.args)
        named.update(term for term in written if not isinstance(term, str) or len(term) > 1)
        if objects := [one for one in self._objects(goals) if one not in named]:
            yield ObjectDeclaration(tuple(objects))

    def _objects(self, goals: Iterable[Literal]) -> list[Constant]:
        """The arguments of atoms, with the numbers that arithmetic leads the goals to."""
        clauses = list(self.clauses)
        if any(map(_arithmetic, clauses)):
            clauses += (one for instances in self._tabling.instances.values() for one in instances)
        terms = [term for goal in goals for term in goal.atom.args]
        for clause in clauses:
            literals = (*clause.literals, *(head.literal for head in clause.heads))
            terms += (term for literal in literals for term in literal.atom.args)
        for clause in filter(_arithmetic, self.clauses):  # intermediate results are in no atom
            tests = (c for one in self._tabling.instances[clause] for c in one.body)
            terms += (
                c.left
                for c in tests
                if isinstance(c, Comparison) and isinstance(c.left, int | float)
            )
        constants = {term for term in terms if not isinstance(term, Var)}
        return sorted(constants, key=lambda value: (isinstance(value, str), value))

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
        certain = tuple(
            c
            for c in clause.body
            if isinstance(c, Comparison) or (c.value == TRUE and c.atom.name in self.fixed)
        )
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
        stems = (
            "any" if v.name.endswith("#") else v.name.strip("_").lower() for v in clause.variables
        )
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
