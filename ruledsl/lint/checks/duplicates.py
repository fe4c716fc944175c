"""Duplicate detection: statements that repeat another, or differ only in their probabilities."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from ruledsl.diagnostics import Span
from ruledsl.lint.checks.beliefs import value_probability
from ruledsl.lint.context import LintContext, grouped, names_read
from ruledsl.lint.findings import Finding, Fix
from ruledsl.lint.variants import (
    Row,
    condition_rows,
    precondition_rows,
    variant_classes,
    variant_groups,
)
from ruledsl.syntax import edits
from ruledsl.syntax.tree import (
    TOLERANCE,
    ActionRule,
    BeliefChoice,
    BeliefRule,
    BeliefStatement,
    Calculation,
    Comparison,
    Definition,
    Fact,
    Literal,
    Statement,
    Term,
    Var,
    guards_of,
)

ROUNDING_ERROR = 0.002
"""Probabilities written to three digits may miss a total of 1 by this much."""


def duplicate_rule(context: LintContext) -> Iterator[Finding]:
    for rules in context.memo(_same_conditions):
        copies = grouped(rules, _claim).values()
        if len(copies) == len(rules):
            continue
        name = rules[0].conclusion.atom.name
        # The base rate is a mean, in which a copy counts.
        safe = bool(rules[0].conditions) or context.memo(_base_rate_counts)[name] == 1
        safe = safe and context.memo(_choices).isdisjoint(rule.span for rule in rules)
        adds_up = context.program.combine.get(name, "likeliest") != "likeliest"
        twice = adds_up and any(0 < rule.probability < 1 for rule in rules)
        yield from _copies(copies, "rule", safe and not twice, ", so it counts twice" * twice)
    for actions in context.memo(_same_effects):
        for same in variant_classes(actions, _rows_with_probabilities):
            note = "" if same[0].certain else ", so its effect gets a second chance"
            yield from _copies([same], "rule", _copy_changes_nothing(same[0], context), note)
    yield from _copies(variant_groups(context.defining.values(), _definition_rows), "line", True)


def _choices(context: LintContext) -> set[Span]:
    """The lines that hold several rules, of which one cannot be removed alone."""
    return {line.span for line in context.statements_of(BeliefChoice)}


def duplicate_fact(context: LintContext) -> Iterator[Finding]:
    facts = context.statements_of(Fact)
    # The program holds each fact once. Unnamed objects are new each time.
    if sum(len(p.literals) for fact in facts for p in fact.alternatives) > len(
        context.fact_literals
    ):
        named = (fact for fact in facts if not any(p.variables for p in fact.alternatives))
        yield from _copies(grouped(named, lambda fact: fact).values(), "fact", True)


def _copies(
    groups: Iterable[Sequence[Statement]], kind: str, safe: bool, note: str = ""
) -> Iterator[Finding]:
    for first, *others in groups:
        for copy in others:
            # A copy in another file is needed when that file is used alone.
            together = copy.span.path == first.span.path
            fix = Fix(f"Remove the {kind}", (edits.removal(copy),), safe and together)
            message = f"this {kind} repeats another{note}"
            yield Finding(message, copy.span, "remove one", ((first.span, "the first"),), fix)


def _copy_changes_nothing(rule: ActionRule, context: LintContext) -> bool:
    """A copy adds a draw, and it can override the original where a name is read twice."""
    read = [one.atom.name for one in rule.conditions if isinstance(one, Literal)]
    return (
        rule.certain
        and all(context.signatures[one.atom.name].yes_no for one in rule.effects)
        and (not rule.variables or len(rule.effects) == 1 or len(set(read)) == len(read))
    )


def _claim(rule: BeliefRule) -> tuple[object, ...]:
    """The rule's operator, value and probability."""
    value = rule.conclusion.value
    return rule.conclusion.op, None if isinstance(value, Var) else value, rule.probability


def _base_rate_counts(context: LintContext) -> dict[str, int]:
    """How many different rules without conditions each name has."""
    return {
        name: len({_claim(rule) for rule in rules if not rule.conditions})
        for name, rules in context.concluding.items()
    }


def different_probabilities(context: LintContext) -> Iterator[Finding]:
    for rules in context.memo(_same_conditions):
        first: dict[object, BeliefRule] = {}
        for rule in () if rules[0].conclusion.atom.name in context.caused else rules:
            value, p = value_probability(rule, context.signatures)
            other = first.setdefault(None if isinstance(value, Var) else value, rule)
            q = value_probability(other, context.signatures)[1]
            complementary = _claim(rule)[:2] != _claim(other)[:2]
            if abs(p - q) > (ROUNDING_ERROR if complementary else TOLERANCE):
                op = {">": ">", "<=": ">", ">=": ">=", "<": ">="}.get(rule.conclusion.op, "=")
                what = context.program.show(Literal(rule.conclusion.atom, op, value))
                yield Finding(
                    f"the same conditions give {what} the probabilities {q:.10g} and {p:.10g}",
                    rule.span,
                    "keep one of the rules, or add the condition that tells them apart",
                    ((other.span, "the other rule"),),
                )
    for actions in context.memo(_same_effects):
        earlier, *later = (same[0] for same in variant_classes(actions, _rows_with_probabilities))
        for action in later:
            yield Finding(
                "another rule differs from this one only in its probabilities",
                action.span,
                "neither overrides the other, so both get their chance; keep one of them",
                ((earlier.span, "the other rule"),),
            )


def impossible_total(context: LintContext) -> Iterator[Finding]:
    for rules in context.memo(_same_conditions):
        shares: dict[Term, tuple[float, BeliefRule]] = {}
        for rule in rules:
            value, p = value_probability(rule, context.signatures)
            shares.setdefault(value, (p, rule))
        if len(shares) < 2 or any(isinstance(value, Var) for value in shares):
            continue
        atom = rules[0].conclusion.atom
        if rules[0].conditions and context.program.combine.get(atom.name) == "evidence":
            continue  # each is a clue of its own, and the weights are rescaled
        signature = context.signatures[atom.name]
        total = sum(p for p, _ in shares.values())
        complete = signature.closed and len(shares) == len(signature.values)
        if total > 1 + ROUNDING_ERROR or (complete and total < 1 - ROUNDING_ERROR):
            *others, last = (rule for _, rule in shares.values())
            which = "the" if total > 1 else "all the"
            yield Finding(
                f"under these conditions, the probabilities of {which} values of {atom}"
                f" sum to {total:.10g}",
                last.span,
                "a variable has exactly one value, so its probabilities sum to 1",
                tuple((rule.span, "with this rule") for rule in others[:5]),
            )


def _same_conditions(context: LintContext) -> list[list[BeliefRule]]:
    """The groups of rules with the same conditions and variable, but for the sound choices."""
    rules = context.belief_rules
    quantified: list[BeliefRule] = []
    groups: list[list[BeliefRule]] = []
    for numbers in rules.about.values():
        if len(numbers) == 1 and type(rules.rows[numbers[0]]) is BeliefRule:
            continue
        ground: dict[Hashable, list[BeliefStatement]] = defaultdict(list)
        for number in numbers:
            if (row := rules.rows[number]).variables:
                quantified += row.rules
            else:
                body = frozenset(rules.encoded.of_row[number])
                ground[row.conclusions[0].atom.args, body].append(row)
        groups += (
            [rule for row in rows for rule in row.rules]
            for rows in ground.values()
            if len(rows) > 1
            or (type(rows[0]) is BeliefChoice and sum(rows[0].probabilities) < 1 - ROUNDING_ERROR)
        )
    by_name = grouped(quantified, lambda rule: rule.conclusion.atom.name)
    return groups + variant_groups(by_name.values(), _belief_rows)


def _same_effects(context: LintContext) -> list[list[ActionRule]]:
    rules = context.action_rules
    keys = context.incremental(_coarse_key, rules)
    groups = grouped(range(len(rules)), keys.__getitem__).values()
    return variant_groups(([rules[i] for i in g] for g in groups if len(g) > 1), _action_rows)


def _coarse_key(rule: ActionRule) -> object:
    """The names of the rule's action, conditions and effects, which variants share."""
    changed = frozenset([effect.atom.name for effect in rule.effects])
    return rule.action and rule.action.name, frozenset(names_read(rule)), changed


def _belief_rows(rule: BeliefRule) -> list[Row]:
    head = rule.conclusion
    terms = head.terms if isinstance(head.value, Var) else head.atom.args
    return [*condition_rows(guards_of(rule) + rule.conditions), ("conclusion", terms)]


def _definition_rows(line: Definition) -> list[Row]:
    return [*condition_rows(line.conditions), ("head", line.head.args)]


def _outcome(index: int) -> Var:
    """Outcomes may come in any order, so each is encoded as a logical variable."""
    return Var(str(index))


def _action_rows(rule: ActionRule) -> list[Row]:
    rows = precondition_rows(rule)
    for index, outcome in enumerate(rule.outcomes):
        rows += ((("effect", e.atom.name), (_outcome(index), *e.terms)) for e in outcome.effects)
    calculations = (effect for effect in rule.effects if isinstance(effect, Calculation))
    return rows + condition_rows(Comparison(e.value, "=", e.expression) for e in calculations)


def _rows_with_probabilities(rule: ActionRule) -> list[Row]:
    chances = [(o.probability, (_outcome(index),)) for index, o in enumerate(rule.outcomes)]
    return [*_action_rows(rule), *chances]
