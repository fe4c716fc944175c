"""A domain and its problem as action rules and facts."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from ruledsl.convert.ppddl.definitions import Definitions, idle
from ruledsl.convert.ppddl.draws import Splitter
from ruledsl.convert.ppddl.effects import Case, changes
from ruledsl.convert.ppddl.formulas import ALWAYS, And, Or, free
from ruledsl.convert.ppddl.reader import read
from ruledsl.convert.ppddl.start import start
from ruledsl.convert.ppddl.task import Operator, Task
from ruledsl.convert.source import Imported, fault
from ruledsl.limits import Limits
from ruledsl.program.specificity import overrides
from ruledsl.program.stratification import stratify
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.diagnostics import Block, Diagnostic
from ruledsl.syntax.tree import (
    ActionDeclaration,
    ActionRule,
    Atom,
    Definition,
    Literal,
    Outcome,
    Statement,
    Var,
    VarDeclaration,
    conditions_of,
    stated_by,
)

Lines = list[Statement | str]


def import_ppddl(files: Sequence[Block], limits: Limits) -> Imported:
    task = read(files)
    definitions = Definitions(task)
    for axiom in task.axioms:
        definitions.define(axiom.head, axiom.body, axiom.span)
    derived = definitions.take()
    _check_recursion(derived)
    sections: list[Lines] = [[*derived]]
    sections += [_operator(task, operator, definitions, limits) for operator in task.operators]
    sections.append(_unused_actions(task, sections))
    facts: Lines = [*start(task, limits)]
    sections.append([f"The problem {task.problem}.", *facts] if task.problem else facts)
    if task.goal and task.goal.body != ALWAYS:
        definitions.define(
            definitions.head(task.goal.head.name, ()), task.goal.body, task.goal.span
        )
        sections.append([*definitions.take()])
    lines: Lines = [f"The domain {task.domain}."]
    if task.action_predicates:
        lines.append(
            "Its actions are those of (:actions ...). Other parameters take whatever fits."
        )
    if shared := [name for name in task.type_predicates if name in task.predicates]:
        lines.append(f"A type is one with the predicate of its name: {', '.join(shared)}.")
    lines += [f"Its {note.message}." for note in task.warnings if note.code == "left-out"]
    for section in filter(None, [_declarations(sections), *sections]):
        lines += ["", *section]
    return Imported(lines, tuple(task.warnings))


def _check_recursion(derived: list[Definition]) -> None:
    faults: list[Diagnostic] = []
    stratify(derived, faults)
    if faults:
        message = "`:derived` cannot be imported: it depends on itself through `not` or `forall`"
        hint = "derive its opposite, with `exists`, and negate that where it is used"
        raise fault("unsupported", message, faults[0].span, hint)


def _operator(task: Task, operator: Operator, definitions: Definitions, limits: Limits) -> Lines:
    splitter = Splitter(task, operator, limits)
    written = {change: place for place, (_, change) in enumerate(changes(operator.effect))}
    rules = [_rule(operator, written, *draw, definitions) for draw in splitter.draws()]
    _keep_apart(rules, operator, definitions, limits)
    lines: Lines = [*definitions.take(), *rules] if rules else []
    if lines and splitter.written_out:
        lines.insert(0, f"A forall is written out for the objects of {task.problem} alone.")
    if lines and operator.action.name != operator.name:
        lines.insert(0, f"The operator {operator.name}.")
    return lines


def _rule(
    operator: Operator,
    written: dict[Literal, int],
    each: tuple[Var, ...],
    case: Case,
    definitions: Definitions,
) -> ActionRule:
    """Its effects are in the order `written`, and it is drawn for `each` binding of a `forall`."""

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
    conditions += idle(each, used)
    return ActionRule(tuple(conditions), operator.action, outcomes, variables, span=operator.span)


def _keep_apart(
    rules: list[ActionRule], operator: Operator, definitions: Definitions, limits: Limits
) -> None:
    """PDDL's effects all happen, so no rule may override another. One that would be overridden
    has its conditions put in a definition of its own, which no other rule's imply."""
    while overridden := {override.general for override in overrides(rules, {}, limits)}:
        for index in sorted(overridden):
            conditions, effect = rules[index].conditions, rules[index].effects[0]
            body = And(conditions) if conditions else Or((effect, effect.negated()))
            head = definitions.head(f"{operator.name}-applies", free(body))
            definitions.define(head, body, operator.span)
            rules[index] = evolve(rules[index], conditions=(Literal(head),))


def _unused_actions(task: Task, sections: list[Lines]) -> Lines:
    """The actions that change nothing."""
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
    """`var` lines for what the rules read and nothing here sets, so that it is no slip."""
    statements = [line for section in sections for line in section if isinstance(line, Statement)]
    known = {literal.atom.name for statement in statements for literal in stated_by(statement)}
    known |= {statement.head.name for statement in statements if isinstance(statement, Definition)}
    read = (c.atom for s in statements for c in conditions_of(s) if isinstance(c, Literal))
    arities = {atom.name: len(atom.args) for atom in read if atom.name not in known}
    return [VarDeclaration(_places(*pair), (TRUE, FALSE)) for pair in arities.items()]


def _places(name: str, arity: int) -> Atom:
    return Atom(name, ("_",) * arity)
