"""PPDDL import: translates a planning task into action rules, definitions and facts.

Conditions become conjunctions by the Lloyd-Topor transformation: each disjunction or quantifier
gets a `define`. So a condition has one instance however many ways it holds, and stays linear in
size.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from fractions import Fraction

from attrs import evolve

from ruledsl.convert.errors import fault
from ruledsl.convert.parsing import Imported
from ruledsl.convert.ppddl.effects import (
    AndEffect,
    Effect,
    EffectCase,
    ForallEffect,
    ProbabilisticEffect,
    WhenEffect,
    cases,
    changes,
)
from ruledsl.convert.ppddl.formulas import (
    ALWAYS,
    NEVER,
    And,
    Exists,
    Formula,
    Or,
    all_of,
    conjuncts,
    free,
    fresh,
    literals,
    negate,
)
from ruledsl.convert.ppddl.importer.conflicts import EffectSplitter
from ruledsl.convert.ppddl.importer.parser import read
from ruledsl.convert.ppddl.importer.statics import StaticEvaluator
from ruledsl.convert.ppddl.importer.task import Payment, PddlOperator, PlanningTask
from ruledsl.diagnostics import Block, Diagnostic, LimitError, Span
from ruledsl.limits import Limits
from ruledsl.program.logic import logical_variables
from ruledsl.program.specificity import overrides
from ruledsl.program.stratification import stratify
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.lexer import is_name
from ruledsl.syntax.tree import (
    BLANK,
    ActionDeclaration,
    ActionRule,
    Atom,
    Comparison,
    Condition,
    Definition,
    Fact,
    Literal,
    ObjectDeclaration,
    Outcome,
    Percept,
    Reward,
    Statement,
    Term,
    Var,
    VarDeclaration,
    conditions_of,
    stated_by,
    terms_in,
)

Lines = list[Statement | str]


def import_ppddl(files: Sequence[Block], limits: Limits, problem: str | None) -> Imported:
    """Translates the axioms, the operators, the initial state, the goal and the rewards."""
    task = read(files, problem)
    definitions = _AuxiliaryDefinitions(task)
    sections = [_axioms(task, definitions)]
    sections += [_operator(task, operator, definitions, limits) for operator in task.operators]
    sections.append(_unused_actions(task, sections))
    sections.append(_problem(task, limits))
    sections.append(_goal(task, definitions))
    sections.append(_rewards(task, definitions))
    lines = _header(task)
    for section in filter(None, [_declarations(sections), *sections]):
        lines += ["", *section]
    return Imported(lines, tuple(task.warnings))


def _header(task: PlanningTask) -> Lines:
    lines: Lines = [f"The domain {task.domain}."]
    if task.action_predicates:
        lines.append(
            "Its actions are those of (:actions ...). Other parameters take whatever fits."
        )
    if shared := [name for name in task.type_predicates if name in task.predicates]:
        lines.append(f"A type is one with the predicate of its name: {', '.join(shared)}.")
    return lines


def _axioms(task: PlanningTask, definitions: _AuxiliaryDefinitions) -> Lines:
    """The derived predicates as definitions, which must be stratified."""
    for axiom in task.axioms:
        definitions.define(axiom.head, axiom.body, axiom.span)
    derived = definitions.take()
    faults: list[Diagnostic] = []
    stratify(derived, faults)
    if faults:
        message = "`:derived` cannot be imported: it depends on itself through `not` or `forall`"
        hint = "derive its opposite, with `exists`, and negate that where it is used"
        raise fault("unsupported", message, faults[0].span, hint)
    return [*derived]


def _problem(task: PlanningTask, limits: Limits) -> Lines:
    facts: Lines = [*_initial_facts(task, limits)]
    facts += (Fact.certain(one, span=one.span) for one in task.function_values)
    return [f"The problem {task.problem}.", *facts] if task.problem else facts


def _goal(task: PlanningTask, definitions: _AuxiliaryDefinitions) -> Lines:
    if (goal := task.goal) and goal.body != ALWAYS:
        head = definitions.head(goal.head.name, ())
        definitions.define(head, goal.body, goal.span)
        definitions.goal = head.name
    return [*definitions.take()]


def _rewards(task: PlanningTask, definitions: _AuxiliaryDefinitions) -> Lines:
    """The `reward` lines. An action whose precondition fails is free, which is how a policy quits.

    If there are only costs and a goal, quitting would be best, so then such an action has a cost.
    """
    lines: Lines = []
    if definitions.goal and task.goal_reward != 0:
        lines.append(Reward(task.goal_reward, None, (Literal(Atom(definitions.goal)),)))
    amounts = [one.amount for operator in task.operators for one in operator.payments]
    gains = any(isinstance(amount, int | float) and amount > 0 for amount in amounts)
    must_go_on = definitions.goal and amounts and not (lines or gains)
    sharing = Counter(operator.action.name for operator in task.operators)
    for operator in task.operators:
        action, payments = operator.action, list(operator.payments)
        if must_go_on:
            fees = [
                p for p in payments if isinstance(p.amount, int | float) and p == Payment(p.amount)
            ]
            always = Atom(action.name, (BLANK,) * len(action.args))
            if fees and sharing[action.name] == 1:
                payments.remove(fees[0])
                lines.append(Reward(fees[0].amount, always))
            else:
                note = f"-1 and 1 make {action.name} cost 1 where its precondition fails."
                lines += [] if note in lines else [note, Reward(-1, always)]
                payments.insert(0, Payment(1))
        for payment in payments:
            lines += _reward(task, operator, payment, definitions)
    return [*definitions.take(), *lines]


def _reward(
    task: PlanningTask, operator: PddlOperator, payment: Payment, definitions: _AuxiliaryDefinitions
) -> Iterator[Reward]:
    """The line for a payment, unless it is never due. Its conditions read the earlier state."""
    if (condition := all_of([operator.precondition, payment.condition])) == NEVER:
        return
    static = {*task.static_predicates, *task.type_predicates}
    conditions = [
        evolve(one, lag=1) if isinstance(one, Literal) and one.atom.name not in static else one
        for one in definitions.conjunction(condition, operator.span)
    ]
    terms = (*free(And((*conditions, Literal(operator.action)))), *terms_in(payment.amount))
    used = logical_variables(terms)
    conditions += _trivial_conditions(payment.variables, used)
    variables = (*(x for x in operator.parameters if x in used), *payment.variables)
    yield Reward(payment.amount, operator.action, tuple(conditions), variables)


def _operator(
    task: PlanningTask, operator: PddlOperator, definitions: _AuxiliaryDefinitions, limits: Limits
) -> Lines:
    try:
        splitter = EffectSplitter(task, operator, limits)
        split = [(operator, list(splitter.split()))]
        grounded = f"A forall is written out for the objects of {task.problem} alone."
        notes = [grounded] * splitter.grounded
    except LimitError:
        # Only now, since rules that read the static facts stay right when those are edited.
        statics = StaticEvaluator(task, operator, limits)
        if task.problem is None or not statics.used:
            raise
        split = [
            (one, list(EffectSplitter(task, one, limits).split())) for one in statics.operators()
        ]
        built_in = f"the objects of {task.problem} and its facts on {', '.join(statics.used)}"
        notes = [f"These rules hold only for {built_in}."]
    rules = []
    for one, its_cases in split:
        written = {change: place for place, (_, change) in enumerate(changes(one.effect))}
        rules += [_rule(one, written, *case, definitions) for case in its_cases]
    _prevent_overrides(rules, operator, definitions, limits)
    rules = [_with_types(rule, definitions.types) for rule in rules]
    lines: Lines = [*notes, *definitions.take(), *rules] if rules else []
    if lines and operator.action.name != operator.name:
        lines.insert(0, f"The operator {operator.name}.")
    return lines


def _rule(
    operator: PddlOperator,
    written: dict[Literal, int],
    each: tuple[Var, ...],
    case: EffectCase,
    definitions: _AuxiliaryDefinitions,
) -> ActionRule:
    """The rule for one case, quantified over `each`. `written` gives the order of its effects."""

    def place(effect: Literal) -> tuple[int, str]:
        return written.get(effect, len(written)), str(effect)

    outcomes = tuple(
        Outcome(float(chance), tuple(sorted(effects, key=place)), span=operator.span)
        for effects, chance in case.outcomes.items()
        if effects
    )
    conditions = definitions.conjunction(case.condition, operator.span)
    effects = [effect for outcome in outcomes for effect in outcome.effects]
    used = free(And((*conditions, *effects, Literal(operator.action))))
    variables = (*(variable for variable in operator.parameters if variable in used), *each)
    conditions += _trivial_conditions(each, used)
    return ActionRule(tuple(conditions), operator.action, outcomes, variables, span=operator.span)


def _with_types(rule: ActionRule, names: Container[str]) -> ActionRule:
    """The rule with each variable's first test of a type moved into its `forall`."""
    types: dict[Term, Literal] = {}
    for one in rule.conditions:
        if isinstance(one, Literal) and one.value == TRUE and one.atom.name in names:
            types.setdefault(one.atom.args[0], one)
    typed = tuple(types[variable] for variable in rule.variables if variable in types)
    conditions = tuple(one for one in rule.conditions if one not in typed)
    variables = tuple(sorted(rule.variables, key=lambda variable: variable not in types))
    return evolve(rule, conditions=conditions, variables=variables, types=typed)


def _prevent_overrides(
    rules: list[ActionRule],
    operator: PddlOperator,
    definitions: _AuxiliaryDefinitions,
    limits: Limits,
) -> None:
    """Stops the rules from overriding each other, since all of PDDL's effects happen.

    A rule that would be overridden gets its conditions wrapped in a new definition, which no other
    rule's conditions imply.
    """
    while clashes := overrides(
        [_with_types(rule, definitions.types) for rule in rules], {}, limits
    ):
        for index in sorted({override.general for override in clashes}):
            conditions, effect = rules[index].conditions, rules[index].effects[0]
            body = And(conditions) if conditions else Or((effect, effect.negated()))
            head = definitions.head(f"{operator.name}-applies", free(body))
            definitions.define(head, body, operator.span)
            rules[index] = evolve(rules[index], conditions=(Literal(head),))


def _unused_actions(task: PlanningTask, sections: list[Lines]) -> Lines:
    """An `action` line for the actions that change nothing."""
    arities = dict(task.action_predicates)
    for operator in task.operators:
        action = operator.action
        if arities.setdefault(action.name, len(action.args)) != len(action.args):
            message = f"{action.name} is in (:actions ...) with another number of arguments"
            raise fault("pddl", message, operator.span, "name it in the precondition")
    named = {
        rule.action.name
        for section in sections
        for rule in section
        if isinstance(rule, ActionRule) and rule.action
    }
    unused = tuple(_places(name, arity) for name, arity in arities.items() if name not in named)
    return [ActionDeclaration(unused)] if unused else []


def _declarations(sections: list[Lines]) -> Lines:
    """`var` lines for the predicates that are read but never set, which would look like typos."""
    statements = [line for section in sections for line in section if isinstance(line, Statement)]
    known = {literal.atom.name for statement in statements for literal in stated_by(statement)}
    known |= {statement.head.name for statement in statements if isinstance(statement, Definition)}
    tests = (c for s in statements for c in (*getattr(s, "types", ()), *conditions_of(s)))
    read = (test.atom for test in tests if isinstance(test, Literal))
    arities = {atom.name: len(atom.args) for atom in read if atom.name not in known}
    return [VarDeclaration(_places(*pair), (TRUE, FALSE)) for pair in arities.items()]


def _places(name: str, arity: int) -> Atom:
    return Atom(name, ("_",) * arity)


Types = tuple[Literal, ...]
"""The types that the variables are known to have where a formula is used."""


class _AuxiliaryDefinitions:
    """Makes the auxiliary definitions, and reuses one for formulas that differ only in names."""

    def __init__(self, task: PlanningTask) -> None:
        self.types = task.type_predicates
        self.taken = {*task.predicates, *self.types}
        self.named: dict[Hashable, str] = {}
        self.pending: list[Definition] = []
        self.goal = ""
        """The name that the goal was given."""

    def take(self) -> list[Definition]:
        """The definitions made since the last call."""
        made, self.pending = self.pending, []
        return made

    def conjunction(self, formula: Formula, span: Span, types: Types = ()) -> list[Condition]:
        parts = conjuncts(formula)
        types += tuple(
            part
            for part in parts
            if isinstance(part, Literal) and part.value == TRUE and part.atom.name in self.types
        )
        return list(dict.fromkeys(self._condition(part, span, types) for part in parts))

    def _condition(self, formula: Formula, span: Span, types: Types) -> Condition:
        if isinstance(formula, Condition):
            return formula
        if isinstance(formula, Exists) and formula.negated:
            return self._named(negate(formula), span, types).negated()
        return self._named(formula, span, types)

    def _named(self, formula: Formula, span: Span, types: Types) -> Literal:
        variables = free(formula)
        types = tuple(dict.fromkeys(test for test in types if test.atom.args[0] in variables))
        bodies = self._bodies(formula, variables, span, types)
        shape = len(variables), *(_canonical((*variables, *local), body) for local, body in bodies)
        if shape not in self.named:
            head = self.head(_describe(formula, self.types), variables)
            self.pending += [Definition(head, body, local, span=span) for local, body in bodies]
            self.named[shape] = head.name
        return Literal(Atom(self.named[shape], variables), span=span)

    def head(self, name: str, variables: tuple[Var, ...]) -> Atom:
        return Atom(fresh(name if is_name(name) else "holds", self.taken), variables)

    def define(self, head: Atom, formula: Formula, span: Span) -> None:
        bodies = self._bodies(formula, head.args, span, ())
        self.pending += [Definition(head, body, local, span=span) for local, body in bodies]

    def _bodies(
        self, formula: Formula, arguments: tuple[Term, ...], span: Span, types: Types
    ) -> list[tuple[tuple[Var, ...], tuple[Condition, ...]]]:
        lines = list(_disjuncts(formula))
        if not lines or ((), ALWAYS) in lines:
            lines = [_constant(holds=bool(lines), arguments=arguments)]
        bodies = []
        for variables, line in lines:
            conditions = self.conjunction(line, span, types)
            matched = {
                term
                for condition in conditions
                if isinstance(condition, Literal) and condition.value == TRUE
                for term in condition.terms
            }
            # An argument that nothing matches would range over every object.
            conditions[:0] = [test for test in types if test.atom.args[0] not in matched]
            conditions += _trivial_conditions(variables, free(And(tuple(conditions))))
            bodies.append((variables, tuple(conditions)))
        return bodies


def _canonical(variables: tuple[Var, ...], body: tuple[Condition, ...]) -> tuple[Condition, ...]:
    """The body with its variables numbered, to compare definitions up to renaming."""
    numbered = {variable: Var(str(place)) for place, variable in enumerate(variables)}
    return tuple(condition.bind(numbered) for condition in body)


def _constant(holds: bool, arguments: tuple[Term, ...]) -> tuple[tuple[Var, ...], Formula]:
    """A clause that always or never holds, since a definition must have a body."""
    anything = Var(fresh("x", {term.name for term in arguments if isinstance(term, Var)}))
    never = Exists((anything,), Comparison(anything, "!=", anything))
    return ((), negate(never)) if holds else (never.variables, never.body)


def _trivial_conditions(variables: tuple[Var, ...], used: tuple[Var, ...]) -> list[Comparison]:
    """`x = x` for each variable that nothing else mentions: it ranges over the objects."""
    return [Comparison(x, "=", x) for x in variables if x not in used]


def _disjuncts(formula: Formula) -> Iterator[tuple[tuple[Var, ...], Formula]]:
    """The formula as disjuncts, each with its `exists` variables.

    A conjunction is distributed over an `or` only if that is its one compound part.
    """
    if isinstance(formula, Or):
        for part in formula.parts:
            yield from _disjuncts(part)
        return
    parts = conjuncts(formula)
    plain = [part for part in parts if isinstance(part, Condition)]
    match [part for part in parts if not isinstance(part, Condition)]:
        case [Or() as choice]:
            lines = list(_disjuncts(choice))
        case [Exists(variables, body, negated=False)]:
            lines = [((*variables, *more), line) for more, line in _disjuncts(body)]
        case _:
            lines, plain = [((), formula)], []
    for variables, line in lines:
        if (whole := all_of([*plain, line])) != NEVER:
            yield variables, whole


def _describe(formula: Formula, types: dict[str, None]) -> str:
    """A name such as `clear-or-table` or `some-on`, from the first predicates in the formula."""
    mentioned = list(literals(formula))
    untyped = [literal for literal in mentioned if literal.atom.name not in types] or mentioned
    words = dict.fromkeys(("not-" if e.value == FALSE else "") + e.atom.name for e in untyped)
    first = list(words)[:3]
    if isinstance(formula, Exists):
        return "-".join(["some", *(first or ["object"])])
    return "-or-".join(first) if len(first) > 1 else "-".join(["either", *first])


def _initial_facts(task: PlanningTask, limits: Limits) -> Iterator[Statement]:
    """The problem's objects and initial state, as facts."""
    if untyped := tuple(name for name, types in task.objects.items() if not types):
        yield ObjectDeclaration(untyped)
    for name, kinds in task.objects.items():
        if kinds:
            yield Fact.certain(*(Literal(Atom(kind, (name,))) for kind in kinds))
    parts = list(_conjuncts_of(AndEffect(tuple(task.initial))))
    certain = {part: None for part in parts if isinstance(part, Literal) and part.value == TRUE}
    types = task.type_predicates
    yield from (Fact.certain(e, span=e.span) for e in certain if e.atom.name not in types)
    for group in _overlapping([part for part in parts if isinstance(part, ProbabilisticEffect)]):
        yield from _uncertain(AndEffect(tuple(group)), certain, limits)


def _conjuncts_of(effect: Effect) -> Iterator[Effect]:
    assert not isinstance(effect, WhenEffect | ForallEffect), (
        "the reader refuses these in (:init ...)"
    )
    if isinstance(effect, AndEffect):
        for part in effect.parts:
            yield from _conjuncts_of(part)
    else:
        yield effect


def _overlapping(chances: list[ProbabilisticEffect]) -> list[list[ProbabilisticEffect]]:
    """Groups the effects that share atoms, since a variable may have only one fact."""
    groups: dict[int, list[ProbabilisticEffect]] = {}
    owners: dict[Atom, int] = {}
    for index, chance in enumerate(chances):
        met = {owners[e.atom] for _, e in changes(chance) if e.atom in owners}
        groups[index] = [*(other for key in sorted(met) for other in groups.pop(key)), chance]
        owners.update((e.atom, index) for _, e in changes(AndEffect(tuple(groups[index]))))
    return list(groups.values())


def _uncertain(effect: Effect, certain: dict[Literal, None], limits: Limits) -> Iterator[Fact]:
    written = list(dict.fromkeys(literal for _, literal in changes(effect)))

    def budget(size: float) -> None:
        if size > limits.cases:
            raise limits.refusal("cases", "the first state has too many cases", written[0].span)

    (case,) = cases(effect, budget)
    chances: dict[tuple[Literal, ...], Fraction] = defaultdict(Fraction)
    for outcome, chance in case.outcomes.items():
        true = (e for e in written if e in outcome and e.value == TRUE and e not in certain)
        chances[tuple(true)] += chance
    if percepts := tuple(Percept(float(p), true) for true, p in chances.items() if true):
        yield Fact(percepts, span=written[0].span)
