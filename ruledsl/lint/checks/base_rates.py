"""Checks for a missing base rate or `combine` line, and for a fact in a base rate's place."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import combinations, compress, count, islice

from attrs import evolve

from ruledsl.lint.checks.beliefs import value_probability
from ruledsl.lint.context import LintContext, grouped, names_read, tests_of
from ruledsl.lint.findings import Finding, Fix, line_after
from ruledsl.lint.pairs import intersection, is_subsumed, without_unused_variables
from ruledsl.program.belief_rules import BeliefRules
from ruledsl.program.logic import logical_variables
from ruledsl.program.open_rows import LARGEST_NETWORK, OpenRows, combine_line, tests_two_ways
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.edits import Edit
from ruledsl.syntax.tree import TOLERANCE, Atom, BeliefRule, Fact, Literal, Var, Way

WEAKEST = 6  # the rules for one name that are compared
MOST_NAMES = 20
RARE = 0.1
FEWEST_CLUES = 3


def missing_base_rate(context: LintContext) -> Iterator[Finding]:
    return iter(context.memo(_missing_base_rates)[0])


def _missing_base_rates(context: LintContext) -> tuple[list[Finding], set[str]]:
    """The findings, and the names that need no further one. One hint serves a whole network."""
    findings: list[Finding] = []
    mended: set[str] = set()
    for name, rules in context.concluding.items():
        if len(findings) == MOST_NAMES:
            break
        way = context.program.combine.get(name)
        if name in mended or way not in (None, "evidence") or rules.has_base_rate:
            continue
        first = rules.rows[0]
        if not way and len(rules) == len(first.conditions) == 1 and not first.variables:
            continue  # nothing meets in it
        weakest = _weakest(rules)
        if not weakest or _has_prior_fact(rules, context):
            continue
        if way:
            findings.append(_evidence_without_base_rate(weakest, context))
        elif meeting := _priors_meeting(weakest, context):
            rows = context.memo(_open_rows)
            if len(network := rows.network([name])) > LARGEST_NETWORK:
                mended |= network
                continue
            names = rows.around([name]) if rows.may_be_caused(name) else []
            findings.append(_open_network(meeting, names, context))
            mended.update([name], names)
        elif finding := _weak_rules(weakest, context):
            findings.append(finding)
            mended.add(name)
    return findings, mended


def _weakest(rules: BeliefRules) -> list[BeliefRule]:
    """The rules of least probability above 0."""
    probabilities = rules.probabilities
    numbers = sorted(compress(count(), probabilities), key=probabilities.__getitem__)
    return [rules[number] for number in numbers[:WEAKEST]]


def _open_rows(context: LintContext) -> OpenRows:
    return OpenRows(context.program)


def _evidence_without_base_rate(weakest: list[BeliefRule], context: LintContext) -> Finding:
    first, *others = weakest
    hint = f"add one, such as {_base_rate(first, context)}"
    if first.probability <= 0.5 and (typed := _as_typed(first, others, context)):
        hint = f"give the type in place of the condition: {typed}"
    name = printer.name(first.conclusion.atom.name)
    message = f"{name} combines evidence, but has no base rate to start from"
    return Finding(message, first.span, hint, caution=False)


def _priors_meeting(rules: list[BeliefRule], context: LintContext) -> Sequence[BeliefRule]:
    """One rule with two uncertain conditions, or two rules with one each, of an open name.

    ML updating assumes no independence, so it gives only Fréchet bounds there.
    """
    if not context.memo(_has_priors):
        return ()
    rows = context.memo(_open_rows)
    counts = [_uncertain_reads(rule, rows.below_priors, context) for rule in rules]
    if sum(counts) < 2 or not rows.is_open(rules[0].conclusion.atom.name):
        return ()
    pairs = combinations([rule for rule, count in zip(rules, counts, strict=True) if count], 2)
    alone = [rules[counts.index(max(counts))]] * (max(counts) > 1)
    return next((pair for pair in pairs if _side_by_side(*pair, rules, context)), alone)


def _uncertain_reads(rule: BeliefRule, uncertain: Container[str], context: LintContext) -> int:
    """How many uncertain variables it reads. A condition that ranges over objects counts as two."""
    fixed = set(rule.conclusion.terms)
    read = set(names_read(rule))

    def is_implied(name: str) -> bool:
        """As Bird is in `Bird & Penguin`, beside `Penguin -> Bird`."""
        rules = context.concluding.get(name)
        return bool(rules) and all(
            one.probability == 1 and read - {name} >= set(names_read(one)) for one in rules or ()
        )

    separate = {name for name in read if name in uncertain and not is_implied(name)}
    atoms = (test.atom for test in tests_of(rule) if test.atom.name in separate)
    return sum(1 + (not fixed.issuperset(logical_variables(atom.args))) for atom in atoms)


def _has_priors(context: LintContext) -> bool:
    only_rates = (
        not any(r.conditions for r in rules.rows) for rules in context.concluding.values()
    )
    return bool(context.program.uncertain) or any(only_rates)


def _open_network(meeting: Sequence[BeliefRule], names: list[str], context: LintContext) -> Finding:
    """`names` are those of its network that `causes` would close."""
    first, *others = meeting
    name, rate = first.conclusion.atom.name, _base_rate(first, context)
    if name in names:
        line = combine_line(names)
        are_clues = bool(others) and not context.memo(_open_rows).is_recursive(name)
        advice = [
            f"if each rule is a cause that is enough by itself, add\n  {line}",
            *_seeds(names, context),
            f"for what has other causes too, add a base rate as well, such as {rate}",
            *["for clues that add up, write evidence and give each name a base rate"] * are_clues,
            "to keep the intervals, which assume no independence, write likeliest",
        ]
    else:
        line = rate
        advice = [f"add a base rate, such as {rate}"]
        advice += [f"and {_ways_to_combine(name, context)}"] * bool(others)
    return Finding(
        f"nothing says how likely {name} is where no rule applies, so it gets a wide interval",
        first.span,
        "\n".join(advice),
        tuple((other.span, "another rule for it") for other in others),
        Fix(f"Add {line}", (line_after(first.span, line),)),
        caution=not _is_observed(name, context),
    )


def _seeds(names: Iterable[str], context: LintContext) -> list[str]:
    """The advice on facts that start a spreading process. Among causes, they would be evidence."""
    recursive = set(filter(context.memo(_open_rows).is_recursive, context.given & set(names)))
    percepts = (fact.alternatives[0] for fact in context.program.facts if recursive)
    seeds = (
        context.program.show(BeliefRule((), percept.probability, one))
        for percept in percepts
        for one in percept.literals
        if one.atom.name in recursive and one.value == TRUE
    )
    return [f"with causes, make each starting fact a cause: {one}" for one in islice(seeds, 1)]


def _is_observed(name: str, context: LintContext) -> bool:
    """Whether it or a descendant has evidence, for which inference names what it lacks."""
    observed = context.concluding.keys() & {*context.observed, *context.given}
    if not observed:
        return False
    rows = context.memo(_open_rows)
    return any(not rows.is_recursive(one) for one in observed & rows.below([name]))


def _reads_uncertain(rules: Iterable[BeliefRule], context: LintContext) -> bool:
    names = (name for rule in rules for name in names_read(rule))
    return any(name in context.concluding or name in context.program.uncertain for name in names)


def _weak_rules(weakest: list[BeliefRule], context: LintContext) -> Finding | None:
    """Two rules that may each be a risk factor or a safeguard, for want of a base rate."""
    first, *others = weakest
    if not others or first.probability > 0.5:
        return None
    typed = _as_typed(first, others, context)
    # Beside a strong rule, a weak one may as well be a real objection, unless it is very weak.
    doubtful = [other for other in others if other.probability < 1]  # a certain rule wins anyway
    pairs = [(first, other) for other in doubtful] if typed and first.probability < RARE else []
    pairs += combinations([rule for rule in weakest if rule.probability <= 0.5], 2)
    for one, other in pairs:
        if _side_by_side(one, other, weakest, context):
            return _uncombined(one, other, typed if one is first else "", context)
    return None


def _uncombined(one: BeliefRule, other: BeliefRule, typed: str, context: LintContext) -> Finding:
    name, rate = one.conclusion.atom.name, _base_rate(one, context)
    lines = [
        f"if this rule's conditions only say what the object is, make it the base rate:\n  {typed}"
        if typed
        else f"add a base rate, such as {rate}",
        f"and {_ways_to_combine(name, context)}",
    ]
    if context.signatures[name].yes_no:
        lines.append("causes need no base rate")
    if one.probability <= 0.5 < other.probability:
        lines.append("if it is an exception, give it the other rule's conditions too")
    return Finding(
        f"{printer.name(name)} has no base rate, and nothing says how these rules add up",
        one.span,
        "\n".join(lines),
        ((other.span, "the other rule"),),
        None if typed else Fix("Add a base rate", (line_after(one.span, rate),)),
        caution=not (_reads_uncertain((one, other), context) and _is_observed(name, context)),
    )


def _has_prior_fact(rules: BeliefRules, context: LintContext) -> bool:
    """Whether an uncertain fact stands where the base rate should, which `fixed-variable` says."""
    atom = rules.rows[0].conclusions[0].atom
    return atom.name in context.program.uncertain and any(
        one.atom == atom for one in context.memo(_facts_by_name).get(atom.name, ())
    )


def uncombined_clues(context: LintContext) -> Iterator[Finding]:
    findings = (
        _separate_clues(name, rules, context) or _repeated_chance(name, rules, context)
        for name, rules in context.concluding.items()
        if name not in context.program.combine and name not in context.memo(_missing_base_rates)[1]
    )
    return islice(filter(None, findings), MOST_NAMES)


def _separate_clues(name: str, rules: BeliefRules, context: LintContext) -> Finding | None:
    """Uncertain rules of one condition each, on separate variables, about one value."""
    if len(rules) < FEWEST_CLUES or any(len(row.conditions) > 1 for row in rules.rows):
        return None
    if tests_two_ways(rules.rows):
        return None
    about = {(r.conclusion.atom, value_probability(r, context.signatures)[0]) for r in rules}
    clues = [rule for rule in rules if rule.conditions]
    read = {tuple(names_read(rule)) for rule in clues if 0 < rule.probability < 1}
    if len(about) > 1 or len(read) < max(2, len(clues)) or _has_prior_fact(rules, context):
        return None
    weakest, hint = min(clues, key=lambda rule: rule.probability), _ways_to_combine(name, context)
    if len(clues) < len(rules) and weakest.probability > 0.5:
        return None  # a default, and rules that each decide alone, as in a learned rule set
    if len(clues) == len(rules):
        hint += _rate_for_evidence(weakest, context)
    return Finding(
        f"these {len(clues)} rules for {printer.name(name)} do not add up, however many apply",
        clues[0].span,
        hint,
        mild=len(clues) < FEWEST_CLUES,
        caution=not (_reads_uncertain(clues, context) and _is_observed(name, context)),
    )


def _repeated_chance(name: str, rules: BeliefRules, context: LintContext) -> Finding | None:
    """An uncertain rule that has several instances for one variable, as with several contacts."""
    quantified = context.given and any(row.variables for row in rules.rows)
    for rule in rules[:WEAKEST] if quantified else ():
        if len(rule.variables) > 1 and 0 < rule.probability < 1 and _fans_in(rule, context):
            hint = _ways_to_combine(name, context)
            if all(one.conditions for one in rules):
                hint += _rate_for_evidence(rule, context)
            message = f"this rule counts once for {rule.conclusion.atom}, however many objects fit"
            return Finding(message, rule.span, "\n".join([hint, *_seeds([name], context)]))
    return None


def _rate_for_evidence(rule: BeliefRule, context: LintContext) -> str:
    if context.memo(_open_rows).is_recursive(rule.conclusion.atom.name):
        return ""
    rate = _base_rate(rule, context)
    return f"\nevidence also needs a base rate, the probability before any clue, such as {rate}"


def _fans_in(rule: BeliefRule, context: LintContext) -> bool:
    """Whether the facts of a condition relate one object of the conclusion to several others."""
    concluded = set(logical_variables(rule.conclusion.terms))
    for atom in (one.atom for one in rule.conditions if isinstance(one, Literal)):
        shared = [place for place, term in enumerate(atom.args) if term in concluded]
        if len(shared) != 1 or len(logical_variables(atom.args)) < 2:
            continue
        facts = context.memo(_facts_by_name).get(atom.name, ())
        written = Counter(one.atom.args[shared[0]] for one in facts if one.value != FALSE)
        loaded = (t.arguments[shared[0]] for t in context.program.tables if t.name == atom.name)
        if len(written) < written.total() or any(len(c.values) < len(c.codes) for c in loaded):
            return True
    return False


def _side_by_side(
    one: BeliefRule, other: BeliefRule, rules: list[BeliefRule], context: LintContext
) -> bool:
    """Whether the two rules are separate reasons for one value, and can apply together."""
    program = context.program
    (value, p), (rival, q) = (value_probability(r, context.signatures) for r in (one, other))
    if value != rival or tests_two_ways([one, other] if abs(p - q) > TOLERANCE else rules):
        return False
    return (
        not is_subsumed(one, other, program)
        and not is_subsumed(other, one, program)
        and bool(
            both := intersection(one, one.conclusion.atom, other, other.conclusion.atom, program)
        )
        and not any(
            both and is_subsumed(both, third, program) and is_subsumed(third, one, program)
            for third in context.concluding[one.conclusion.atom.name]
            if len(third.conditions) > len(one.conditions)
        )
    )


def _as_typed(rule: BeliefRule, others: list[BeliefRule], context: LintContext) -> str:
    """The rule as a base rate, if its conditions may only be saying what its objects are."""
    types = {
        c.atom.args[0]: c.atom.name
        for c in rule.conditions
        if isinstance(c, Literal) and _may_be_type(c, context)
    }
    if len(types) < len(rule.conditions) or set(types) != set(rule.variables) or rule.types:
        return ""
    implied = {
        certain.conclusion.atom.name
        for other in others
        for name in names_read(other)
        for certain in context.concluding.get(name, ())
        if certain.probability == 1 and set(names_read(certain)) <= set(types.values())
    }
    if implied:  # as with Penguin -> Bird, it is a special case
        return ""
    if len(types) == 1 and not context.program.tables:
        members = context.memo(_facts_by_name)
        known = {one.atom.args for name in types.values() for one in members.get(name, ())}
        tested = (
            c.atom.name
            for other in others
            for c in other.conditions
            if isinstance(c, Literal) and c.atom.args == other.conclusion.atom.args
        )
        if known and any(one.atom.args not in known for n in tested for one in members.get(n, ())):
            return ""
    listed = ", ".join(f"{v.name}: {printer.name(types[v])}" for v in rule.variables)
    bare = BeliefRule((), rule.probability, rule.conclusion)
    return f"forall {listed}. {context.program.show(bare)}"


def _facts_by_name(context: LintContext) -> dict[str, list[Literal]]:
    return grouped(context.fact_literals, lambda one: one.atom.name)


def _may_be_type(condition: Literal, context: LintContext) -> bool:
    atom = condition.atom
    return (
        condition == Literal(atom)
        and [type(term) for term in atom.args] == [Var]
        and atom.name not in context.concluding
        and atom.name not in context.program.uncertain
    )


def _base_rate(weakest: BeliefRule, context: LintContext) -> str:
    """A base rate well below the weakest rule, for the author to adjust."""
    rate = evolve(weakest, conditions=(), probability=float(f"{weakest.probability / 10:.1g}"))
    return context.program.show(without_unused_variables(rate))


def fixed_variable(context: LintContext) -> Iterator[Finding]:
    if context.given.isdisjoint(context.concluding):
        return
    for fact in context.program.facts:
        certain = fact.alternatives[0].probability == 1
        if certain and "fixed-variable" not in context.hints:
            continue
        for atom in dict.fromkeys(literal.atom for literal in fact.literals):
            rules = context.memo(_by_conclusion).get(atom)
            if certain and context.program.combine.get(atom.name, "likeliest") != "likeliest":
                continue
            if rules and not _is_evidence(atom.name, rules, context):
                # A certain fact is an observation, and so is one beside a base rate.
                mild = certain or not all(rule.conditions for rule in rules)
                yield _fixed(fact, atom, rules, context)._replace(mild=mild)


def _by_conclusion(context: LintContext) -> dict[Atom, list[BeliefRule]]:
    names = context.given & context.concluding.keys()
    rules = (rule for name in names for rule in context.concluding[name])
    return grouped(rules, lambda rule: rule.conclusion.atom)


def _is_evidence(name: str, rules: list[BeliefRule], context: LintContext) -> bool:
    """Whether a fact on the variable is evidence about its causes, backwards or round a cycle."""
    believed = {cause for rule in rules for cause in names_read(rule)} & context.concluding.keys()
    # A network that is complete has a base rate, or rules for a cause's other values too.
    if believed and (tests_two_ways(rules) or not all(rule.conditions for rule in rules)):
        return True
    return any(context.memo(_open_rows).in_one_cycle(name, cause) for cause in believed)


def _fixed(fact: Fact, atom: Atom, rules: list[BeliefRule], context: LintContext) -> Finding:
    hint, fix = "if it is an observation, pass it with --given", None
    if all(len(p.literals) == 1 and p.probability < 1 for p in fact.alternatives):
        rates = [BeliefRule((), p.probability, p.literals[0]) for p in fact.alternatives]
        text = "\n".join(map(context.program.show, rates))
        advice = [f"for a base rate, write {text}"]
        fix = Fix("Make it a base rate", (Edit(fact.span, text),))
        if len(rules) > 1 and atom.name not in context.program.combine:
            advice.append(f"and {_ways_to_combine(atom.name, context)}")
        hint = "\n".join([*advice, hint])
    # Inference takes the fact for uncertain evidence then, and says so itself.
    way = context.program.combine.get(atom.name, "likeliest")
    weighed = way != "likeliest" or _reads_uncertain(rules, context)
    return Finding(
        f"this fact fixes {atom}, so no rule can change it",
        fact.span,
        hint,
        ((rules[0].span, "this rule concludes it"),),
        fix,
        caution=not weighed,
    )


def _ways_to_combine(name: str, context: LintContext) -> str:
    """The `combine` lines to choose from, for a name that has a base rate."""
    ways: dict[Way, str] = {
        "evidence": "each rule is a clue, and clues add up",
        "causes": "each rule is a cause that is enough by itself",
        "likeliest": "the strongest rule speaks alone",
    }
    if not context.signatures[name].yes_no:
        del ways["causes"]
    if context.memo(_open_rows).is_recursive(name):
        del ways["evidence"]
    width = len(combine_line([name], "likeliest"))
    lines = (f"\n  {combine_line([name], way):{width}}  # {says}" for way, says in ways.items())
    return "say how the rules combine, with one of" + "".join(lines)
