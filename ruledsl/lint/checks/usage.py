"""Def-use checks: names that are read but never supplied, or declared but never used."""

from collections.abc import Hashable, Iterator

from ruledsl.diagnostics import Span
from ruledsl.lint.context import Body, LintContext, tests_of
from ruledsl.lint.findings import Finding, Fix
from ruledsl.program.logic import general_terms
from ruledsl.program.measurements import concluded_tests
from ruledsl.syntax import edits, printer
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.parser import located
from ruledsl.syntax.tree import (
    BLANK,
    ActionDeclaration,
    Atom,
    BeliefStatement,
    Combine,
    Definition,
    Item,
    Literal,
    Load,
    ObjectDeclaration,
    Reward,
    Statement,
    Term,
    Unchained,
    Var,
    VarDeclaration,
)


def unsupplied_condition(context: LintContext) -> Iterator[Finding]:
    yield from _recursion_without_base_case(context)
    if not context.given:  # a file without facts gets its inputs at run time
        return
    lacking = set(map(_test, _unsupplied_conditions(context)))
    if not lacking:
        return
    inputs = context.reads.keys() - context.concluding.keys() - context.program.defined.keys()
    missing = {name for name, _, _ in lacking}
    holds_its_inputs = 2 * len((missing & inputs) - context.given) <= len(inputs)
    blocked = [(body, _blocker(body, lacking)) for body in context.bodies]
    served = {_purpose(body) for body, blocker in blocked if not blocker and body.conditions}
    found: dict[str, Finding] = {}
    for body, blocker in blocked:
        if blocker:
            # An exception or an alternative is often left for --given to enable. A definition is
            # closed-world, so an unstated condition is simply false.
            mild = not holds_its_inputs or isinstance(body, Definition) or _purpose(body) in served
            mild = mild and blocker not in getattr(body, "types", ())  # a type is no exception
            earlier = found.get(blocker.atom.name)
            if ("unsupplied-condition" in context.hints or not mild) and (
                not earlier or earlier.mild > mild
            ):
                blocker = _blocker(located(body), lacking) or blocker
                found[blocker.atom.name] = _unsupplied(blocker, context)._replace(mild=mild)
    yield from found.values()


def _unsupplied_conditions(context: LintContext) -> Iterator[Literal]:
    """The conditions on a name that nothing sets, or on a value that no rule or fact gives."""
    values: dict[str, set[Term]] = {}
    for one in context.heads:
        values.setdefault(one.atom.name, set()).add(BLANK if type(one.value) is Var else one.value)
    # A belief about one listed value is a belief about the others too.
    complete = context.declared | context.caused | (context.given - context.changing.keys())
    complete.update(name for name in context.concluding if context.signatures[name].closed)
    for one in context.fact_literals:
        if one.atom.name not in complete:
            values[one.atom.name].add(one.value)
    for one in context.conditions:
        if one.atom.name not in complete:
            given = values.get(one.atom.name)
            exact = one.op == "=" and type(one.value) is not Var
            if given is None or (exact and one.value not in given and BLANK not in given):
                yield one


def _test(condition: Literal) -> tuple[str, str, Term]:
    return condition.atom.name, condition.op, condition.value


def _blocker(body: Body, lacking: set[tuple[str, str, Term]]) -> Literal | None:
    """The first condition that cannot hold. In a state, an unstated atom passes `~` and `!=`."""
    for one in tests_of(body):
        if _test(one) not in lacking:
            continue
        if isinstance(body, BeliefStatement) or (one.op != "!=" and one.value != FALSE):
            return one
    return None


def _purpose(body: Body) -> Hashable:
    """What a rule is for: its conclusion's name, or its action's."""
    if isinstance(body, BeliefStatement):
        return body.conclusions[0].atom.name
    return None if isinstance(body, Definition) else (body.action and body.action.name,)


def _unsupplied(condition: Literal, context: LintContext) -> Finding:
    signature = context.signatures[condition.atom.name]
    place = Atom(signature.name, (BLANK,) * signature.arity)
    later = f"var {place}: true | false" if signature.yes_no else f"observable {Atom(place.name)}"
    wanted = condition.atom if condition.value == BLANK else condition
    return Finding(
        f"no fact or rule supplies {context.program.show(wanted)}",
        condition.atom.span,
        f"state it or check its spelling; if it is given later, declare it: {later}",
    )


def _recursion_without_base_case(context: LintContext) -> Iterator[Finding]:
    for stratum in context.program.strata:
        names = {line.head.name for line in stratum}
        if all(
            any(isinstance(one, Literal) and one.atom.name in names for one in line.conditions)
            for line in stratum
        ):
            head = stratum[0].head
            message = f"every line for {printer.name(head.name)} is recursive, so it never holds"
            yield Finding(message, head.span, "add a define line for the simplest case")


def unknown_negation(context: LintContext) -> Iterator[Finding]:
    rules = context.belief_rules
    tests = (test for row in rules.rows for test in row.conditions)
    negated = {test.atom.name for test in tests if type(test) is Literal and test.value == FALSE}
    if context.running:  # otherwise it is an unsupplied condition, or an input still to come
        yield from _negated_inputs(negated, context)
    names = negated & (context.given | context.concluding.keys())
    names -= context.caused | context.changing.keys()
    names = {name for name in names if context.signatures[name].yes_no}
    names -= {
        name
        for name in names & rules.about.keys()
        if not all(_only_affirms(rules.rows[number]) for number in rules.about[name])
    }
    if names:
        names -= context.program.uncertain
        chances = ((t.name, t.probabilities) for t in context.program.tables if t.name in names)
        names -= {name for name, ps in chances if ps is not None and not ps.all()}
        names -= {one.atom.name for one in context.fact_literals if one.value != TRUE}
    if not names:
        return
    stated = {one.atom for one in context.fact_literals if one.atom.name in names}
    for rule in rules.rows:
        for place, one in enumerate(rule.conditions):
            if (
                type(one) is Literal
                and one.value == FALSE
                and one.atom.name in names
                and one.atom not in stated
            ):
                yield _unknown_negation(one, located(rule).conditions[place].span, context)


def _negated_inputs(negated: set[str], context: LintContext) -> Iterator[Finding]:
    """The provisos of certain rules, as in `Infarct & ~Bleeding -> Aspirin`, that a run omits."""
    if not negated or not (context.observed or context.given):
        return
    program = context.program
    names = negated.difference(context.given, context.observed, context.concluding, context.caused)
    names = names.difference(context.changing, program.defined, program.observable)
    for row in context.belief_rules.rows if names else ():
        if row.probabilities != (1,) or len(row.conditions) < 2:
            continue
        for place, one in enumerate(row.conditions):
            if type(one) is not Literal or one.value != FALSE or one.atom.name not in names:
                continue
            if one.atom.args or context.observed:  # otherwise it may be a column of --data
                names.remove(one.atom.name)
                name = printer.name(one.atom.name)
                yield Finding(
                    f"nothing says whether {one.atom} holds, so this rule does not apply",
                    located(row).conditions[place].span,
                    "to a belief rule, what is not stated is unknown; give it,\n"
                    f"or to take it as false, write `combine {name}: causes`",
                )


def _only_affirms(row: BeliefStatement) -> bool:
    return row.probabilities == (1,) and row.conclusions[0].value == TRUE


def _unknown_negation(condition: Literal, span: Span, context: LintContext) -> Finding:
    atom, name = condition.atom, printer.name(condition.atom.name)
    places = general_terms(len(atom.args))
    if atom.name in context.concluding:
        hint = f"write `combine {name}: causes`"
    else:
        known = f"Known{atom.name[:1].upper()}{atom.name[1:]}"
        hint = (
            f"write `define {Atom(known, places)} := {Atom(atom.name, places)}`"
            f" and test ~{Atom(known, atom.args)}"
        )
    return Finding(
        f"{name} is only ever stated true, so {condition} is never believed",
        span,
        f"to a belief rule, what is not stated is unknown; to take it as false,\n{hint}",
        # Without arguments or facts, it may well be given as false later.
        mild=not atom.args and not context.given,
    )


def unused_declaration(context: LintContext) -> Iterator[Finding]:
    if not context.bodies:  # a file of declarations, for others to include
        return
    for line, message, mild in _unused(context):
        if line.span.path == context.path:  # an included file serves others too
            shared = isinstance(line, Combine | Unchained) and len(line.names) > 1
            fix = None if shared else Fix("Remove the declaration", (edits.removal(line),))
            yield Finding(
                message, line.span, "remove it, or check its spelling", fix=fix, mild=mild
            )


def _unused(context: LintContext) -> Iterator[tuple[Statement, str, bool]]:
    variables = context.statements_of(VarDeclaration)
    set_by_rules = {one.atom.name for one in context.heads} if variables else ()
    for variable in variables:
        if all(
            variable.atom.name not in used for used in (context.reads, set_by_rules, context.given)
        ):
            yield variable, f"no rule or fact uses {printer.name(variable.atom.name)}", False
    for objects in () if context.has_arguments else context.statements_of(ObjectDeclaration):
        yield objects, "nothing takes an argument, so no object is used", False
    acting = context.actions or context.action_rules or context.program.rewards
    for actions in () if acting else context.statements_of(ActionDeclaration):
        yield actions, "there are no action rules, so no action does anything", False
    for combine in context.statements_of(Combine):
        for atom in (atom for atom in combine.names if atom.name not in context.concluding):
            # A `causes` line also makes a name false wherever it is not stated.
            closes = combine.way == "causes" and _is_negated(atom.name, context)
            if not closes and not concluded_tests(context.program, atom.name):
                yield combine, f"no belief rule concludes {atom}, so nothing is combined", False
    for unchained in context.statements_of(Unchained):
        for atom in (atom for atom in unchained.names if atom.name not in context.concluding):
            yield unchained, f"no belief rule concludes {atom}, so nothing is chained", False
    for reward in () if context.program.actions else context.statements_of(Reward):
        if not context.action_rules:
            yield reward, "there are no action rules, so no step earns this reward", False
    # These may be there to be queried.
    named: list[tuple[Statement, str]] = [
        (d, d.head.name) for d in context.statements_of(Definition)
    ]
    named += ((item, item.name) for item in context.statements_of(Item))
    named += (
        (load, load.name) for load in context.statements_of(Load) if load.name and not load.key
    )
    for line, name in named if context.belief_rules or context.action_rules else ():
        if name not in context.reads and not (context.action_rules and name in ("goal", "done")):
            yield line, f"no rule reads {printer.name(name)}", True


def _is_negated(name: str, context: LintContext) -> bool:
    return any(one.atom.name == name and one.value == FALSE for one in context.conditions)
