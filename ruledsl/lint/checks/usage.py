"""Names that are read but never supplied, or declared but never used."""

from collections.abc import Hashable, Iterator

from ruledsl.lint.context import Body, LintContext
from ruledsl.lint.findings import Finding, Fix
from ruledsl.syntax import edits, printer
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import (
    BLANK,
    ActionDeclaration,
    Atom,
    BeliefRule,
    Definition,
    Item,
    Literal,
    Load,
    ObjectDeclaration,
    Statement,
    Term,
    Var,
    VarDeclaration,
)


def unsupplied_condition(survey: LintContext) -> Iterator[Finding]:
    yield from _baseless_definitions(survey)
    if not survey.given:  # the inputs come later
        return
    lacking = {id(one) for one in _unsupplied_conditions(survey)}
    if not lacking:
        return
    inputs = survey.reads.keys() - survey.concluding.keys() - survey.program.defined.keys()
    missing = {one.atom.name for one in survey.conditions if id(one) in lacking}
    holds_its_inputs = 2 * len((missing & inputs) - survey.given) <= len(inputs)
    blocked = [(body, _blocker(body, lacking)) for body in survey.bodies]
    served = {_purpose(body) for body, blocker in blocked if not blocker and body.conditions}
    found: dict[str, Finding] = {}
    for body, blocker in blocked:
        if blocker:
            # An exception or an alternative is often left for --given to switch on, and to a
            # definition it is an answer that nothing is stated.
            mild = not holds_its_inputs or isinstance(body, Definition) or _purpose(body) in served
            earlier = found.get(blocker.atom.name)
            if (survey.hints or not mild) and (not earlier or earlier.mild > mild):
                found[blocker.atom.name] = _unsupplied(blocker, survey)._replace(mild=mild)
    yield from found.values()


def _unsupplied_conditions(survey: LintContext) -> Iterator[Literal]:
    """Those on a name that nothing sets, or on a value that the rules which set it never give."""
    values: dict[str, set[Term]] = {}
    for one in survey.results:
        values.setdefault(one.atom.name, set()).add(BLANK if type(one.value) is Var else one.value)
    # A belief about one listed value is a belief about the others too.
    complete = survey.declared | (survey.given - survey.changing.keys())
    complete.update(name for name in survey.concluding if survey.signatures[name].closed)
    for one in survey.stated:
        if one.atom.name not in complete:
            values[one.atom.name].add(one.value)
    for one in survey.conditions:
        if one.atom.name not in complete:
            given = values.get(one.atom.name)
            exact = one.op == "=" and type(one.value) is not Var
            if given is None or (exact and one.value not in given and BLANK not in given):
                yield one


def _blocker(body: Body, lacking: set[int]) -> Literal | None:
    """A condition that fails. In a state, what is not stated passes `~` and `!=`."""
    for one in body.conditions:
        if type(one) is not Literal or id(one) not in lacking:
            continue
        if isinstance(body, BeliefRule) or (one.op != "!=" and one.value != FALSE):
            return one
    return None


def _purpose(body: Body) -> Hashable:
    if isinstance(body, BeliefRule):
        return body.conclusion.atom.name
    return None if isinstance(body, Definition) else (body.action and body.action.name,)


def _unsupplied(condition: Literal, survey: LintContext) -> Finding:
    signature = survey.signatures[condition.atom.name]
    place = Atom(signature.name, (BLANK,) * signature.arity)
    later = (
        f"declare it: var {place}: true | false"
        if signature.yes_no
        else "list its values with var, or suppress this"
    )
    return Finding(
        f"no fact or rule supplies {survey.program.show(condition)}",
        condition.atom.span,
        f"state it or check its spelling; if it is given later, {later}",
    )


def _baseless_definitions(survey: LintContext) -> Iterator[Finding]:
    for stratum in survey.program.strata:
        names = {line.head.name for line in stratum}
        if all(
            any(isinstance(one, Literal) and one.atom.name in names for one in line.conditions)
            for line in stratum
        ):
            head = stratum[0].head
            message = f"every line for {printer.name(head.name)} is recursive, so it never holds"
            yield Finding(message, head.span, "add a define line for the simplest case")


def unknown_negation(survey: LintContext) -> Iterator[Finding]:
    program = survey.program
    if not survey.belief_rules:
        return
    names = (survey.given | survey.concluding.keys()) - survey.changing.keys()
    names -= {
        rule.conclusion.atom.name
        for rule in survey.belief_rules
        if rule.probability < 1 or rule.conclusion.value != TRUE
    }
    names = {name for name in names if name in survey.reads and survey.signatures[name].yes_no}
    names -= {table.name for table in program.tables if table.probabilities is not None}
    for fact in program.facts if names else ():
        for percept in fact.alternatives:
            doubted = percept.probability < 1
            names -= {one.atom.name for one in percept.literals if doubted or one.value != TRUE}
    if not names:
        return
    stated = {one.atom for one in survey.stated if one.atom.name in names}
    for rule in survey.belief_rules:
        for one in () if names.isdisjoint(survey.names[id(rule)]) else rule.conditions:
            if (
                type(one) is Literal
                and one.value == FALSE
                and one.atom.name in names
                and one.atom not in stated
            ):
                yield _unknown_negation(one, survey)


def _unknown_negation(condition: Literal, survey: LintContext) -> Finding:
    atom, name = condition.atom, printer.name(condition.atom.name)
    places = tuple(Var("xyz"[n] if n < 3 else f"x{n}") for n in range(len(atom.args)))
    if atom.name in survey.concluding:
        hint = f"derive it with `define {Atom(atom.name, places)} := ...` in place of its rules"
    else:
        known = f"Known{atom.name[:1].upper()}{atom.name[1:]}"
        hint = (
            f"write `define {Atom(known, places)} := {Atom(atom.name, places)}`"
            f" and test ~{Atom(known, atom.args)}"
        )
    return Finding(
        f"{name} is only ever stated true, so {condition} is never believed",
        condition.span,
        f"to a belief rule, what is not stated is unknown; to take it as false,\n{hint}",
        # Without arguments or facts, it may well be given as false later.
        mild=not atom.args and not survey.given,
    )


def unused_declaration(survey: LintContext) -> Iterator[Finding]:
    if not survey.bodies:  # a file of declarations, for others to include
        return
    for line, message, mild in _unused(survey):
        if line.span.path == survey.path:  # an included file serves others too
            fix = Fix("Remove the declaration", (edits.removal(line),))
            yield Finding(
                message, line.span, "remove it, or check its spelling", fix=fix, mild=mild
            )


def _unused(survey: LintContext) -> Iterator[tuple[Statement, str, bool]]:
    variables = survey.written(VarDeclaration)
    set_by_rules = {one.atom.name for one in survey.results} if variables else ()
    for variable in variables:
        if all(
            variable.atom.name not in used for used in (survey.reads, set_by_rules, survey.given)
        ):
            yield variable, f"no rule or fact uses {printer.name(variable.atom.name)}", False
    for objects in () if survey.has_arguments else survey.written(ObjectDeclaration):
        yield objects, "nothing takes an argument, so no object is used", False
    for actions in (
        () if survey.actions or survey.action_rules else survey.written(ActionDeclaration)
    ):
        yield actions, "there are no action rules, so no action does anything", False
    # These may be there to be queried.
    named: list[tuple[Statement, str]] = [(d, d.head.name) for d in survey.written(Definition)]
    named += ((item, item.name) for item in survey.written(Item))
    named += ((load, load.name) for load in survey.written(Load))
    for line, name in named if survey.belief_rules or survey.action_rules else ():
        if name not in survey.reads:
            yield line, f"no rule reads {printer.name(name)}", True
