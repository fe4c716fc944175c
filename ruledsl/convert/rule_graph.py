"""The dependency graph of the rules as a picture, with beliefs, facts and conflicts marked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from ruledsl.arrays.digraph import reachable
from ruledsl.belief.ground.net import Net
from ruledsl.belief.infer import infer
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.results.beliefs import Belief, Beliefs
from ruledsl.belief.solution import fits
from ruledsl.convert.picture import Kind, Picture, PictureEdge, PictureNode
from ruledsl.display.parts import Interval, brief, number
from ruledsl.program import queries
from ruledsl.program.logic import is_ground
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.printer import quote
from ruledsl.syntax.tree import (
    BLANK,
    TOLERANCE,
    ActionRule,
    Atom,
    BeliefRule,
    Calculation,
    Literal,
    Rule,
    Var,
    as_written,
    reads,
    stated_by,
)

MAX_RULES = 40
"""Past this, only the arrows between variables are drawn by default."""
MAX_VALUES = 8
INSTANCES_PER_ARROW = 200
"""Scales the limit on arrows to one on instances, since many instances share an arrow."""


class _DrawnRule(NamedTuple):
    rule: Rule
    live: bool


def draw_net(
    program: Program, query: Sequence[str], rules: bool | None, options: InferenceOptions
) -> Picture:
    """Belief rules are drawn ground. Action rules, and rules with no instance, as written."""
    patterns = [queries.pattern(program, text) for text in query]
    everything = [Atom(s.name, (BLANK,) * s.arity) for s in program.signatures.values()]
    beliefs = infer(program, everything, options) if program.belief_rules else None
    drawn = list(_instances(beliefs.net, patterns)) if beliefs is not None else []
    ground = set(beliefs.net.rule.tolist()) if beliefs is not None else set()
    written = (rule for index, rule in enumerate(program.belief_rules) if index not in ground)
    asked = {pattern.name for pattern in patterns}
    lifted: list[Rule] = [*written, *program.action_rules]
    drawn += (
        _DrawnRule(rule, isinstance(rule, ActionRule))
        for rule in lifted
        if not asked or any(literal.atom.name in asked for literal in stated_by(rule))
    )
    picture = Picture()
    for rule, _ in drawn:
        for atom in (_key(literal) for literal in (*_condition_literals(rule), *stated_by(rule))):
            if atom not in picture.nodes:
                picture.nodes[atom] = _variable(program, atom, beliefs)
    if len(drawn) <= MAX_RULES if rules is None else rules:
        for index, (rule, live) in enumerate(drawn):
            _add_rule(picture, program, index, rule, live)
    else:
        picture.edges += _links(drawn)
    return picture


def _instances(net: Net, patterns: Sequence[Atom]) -> Iterator[_DrawnRule]:
    instances = _leading_to(net, patterns) if patterns else range(len(net.rule))
    limits, rules = net.program.limits, net.program.belief_rules
    if len(instances) > INSTANCES_PER_ARROW * limits.arrows:
        what = (
            f"the net has {len(instances):,} instances, over {INSTANCES_PER_ARROW} for each arrow"
        )
        span = rules[net.rule[instances[-1]]].span
        raise limits.refusal("arrows", f"{what} allowed", span, "draw part of it with --query")
    for instance in instances:
        rule = rules[net.rule[instance]]
        if rule.variables:
            binding = net.substitution(instance)
            conditions = tuple(condition.bind(binding) for condition in rule.conditions)
            rule = BeliefRule(conditions, rule.probability, rule.conclusion.bind(binding))
        yield _DrawnRule(rule, bool(net.live[instance]))


def _leading_to(net: Net, patterns: Sequence[Atom]) -> Sequence[int]:
    """The instances that conclude a queried variable or one of its ancestors."""
    names = {pattern.name for pattern in patterns}
    named = {v: net.atoms.atom(v) for v in range(1, len(net.atoms)) if net.atoms.name(v) in names}
    queried = [
        variable
        for variable, atom in named.items()
        if any(
            atom.name == pattern.name and fits(cast(Sequence[Constant], atom.args), pattern)
            for pattern in patterns
        )
    ]

    def parents(variable: int) -> set[int]:
        read = net.variable_of(net.conditions.gather(net.concluding[variable])[1])
        return set(read[read > 0].tolist())

    return sorted(i for v in reachable(queried, parents) for i in net.concluding[v].tolist())


def _condition_literals(rule: Rule) -> list[Literal]:
    """The rule's tests on variables. A variable in an expression is tested for `= _`."""
    conditions = map(as_written, rule.conditions)
    return [
        one if isinstance(one, Literal) else Literal(one.atom, "=", BLANK, one.lag)
        for one in reads(conditions)
    ]


def _key(literal: Literal) -> Atom:
    """The literal's variable, with `_` for each logical variable."""
    atom = literal.atom
    return atom.bind({term: Var("_") for term in atom.args if isinstance(term, Var)})


def _variable(program: Program, atom: Atom, beliefs: Beliefs | None) -> PictureNode:
    name = program.show(atom)
    variable = -1
    if beliefs is not None and is_ground(atom):
        variable = beliefs.net.atoms.find(atom)
    if beliefs is None or variable < 0:
        defined = atom.name in program.defined
        return PictureNode(
            (name, "defined") if defined else (name,), "quiet" if defined else "variable"
        )
    known: dict[Literal, Belief] = {}
    yes_no = program.signatures[atom.name].yes_no
    for value in [TRUE] if yes_no else beliefs.net.values(variable):
        if value is not None:
            literal = Literal(atom, "=", value)
            if (belief := beliefs.get(program.show(literal))) is not None:
                known[literal] = belief
    informative = {k: b for k, b in known.items() if b.conflict or (b.lower, b.upper) != (0, 1)}
    conflict = any(belief.conflict for belief in known.values())
    source = bool(beliefs.net.source[variable])
    kind: Kind = (
        "conflict" if conflict else "source" if source else "variable" if informative else "quiet"
    )
    notes = ["conflict"] * conflict + ["source"] * source
    if any(belief.ignores for belief in known.values()):
        notes.append("ignores evidence")
    return PictureNode((name, *_belief_lines(program, informative, yes_no), *notes), kind)


def _belief_lines(program: Program, beliefs: dict[Literal, Belief], yes_no: bool) -> Iterator[str]:
    possible = [pair for pair in beliefs.items() if yes_no or pair[1].upper > 0]
    if len(possible) > MAX_VALUES:
        possible.sort(key=lambda pair: -pair[1].lower)
    for literal, (_, lower, upper, *_) in possible[:MAX_VALUES]:
        figure = brief(Interval(lower, upper))
        if not yes_no:
            yield _value(program, literal) + f": {figure}" * (lower < 1)
        elif lower == upper and (lower == 0 or lower >= 1 - TOLERANCE):
            yield TRUE if lower else FALSE
        else:
            yield figure
    if len(possible) > MAX_VALUES:
        yield f"and {len(possible) - MAX_VALUES} more"


def _test(program: Program, literal: Literal) -> str:
    """What a literal says of its variable, such as `not` or `> 60`."""
    lag = f"[-{literal.lag}] " if literal.lag else ""
    if literal.op == "=" and literal.value in (TRUE, FALSE):
        yes_no = program.signatures[literal.atom.name].yes_no
        said = f"= {literal.value}" if not yes_no else "not" if literal.value == FALSE else ""
        return (lag + said).strip()
    return f"{lag}{literal.op} {_value(program, literal)}"


def _value(program: Program, literal: Literal) -> str:
    """A literal's value, quoted if it could be read as a variable's name."""
    value = literal.value
    if isinstance(value, Var):
        return value.name
    if isinstance(value, str) and value in program.signatures:
        return quote(value)
    return printer.term(value)


def _add_rule(picture: Picture, program: Program, key: int, rule: Rule, live: bool) -> None:
    """A plain rule from one variable to another is an arrow. Any other is a node of its own."""

    def label(literal: Literal) -> str:
        if isinstance(literal, Calculation):
            return program.show(literal)
        if literal.op == "=" and literal.value == BLANK:
            return ""
        return _test(program, literal) if is_ground(literal.atom) else program.show(literal)

    def is_bare(literal: Literal) -> bool:
        """Whether it only says that a ground yes/no variable is true, which needs no label."""
        yes_no = program.signatures[literal.atom.name].yes_no
        return yes_no and is_ground(literal.atom) and literal == Literal(literal.atom)

    read = _condition_literals(rule)
    incoming = [PictureEdge(_key(literal), key, label(literal), not live) for literal in read]
    if isinstance(rule, BeliefRule):
        title, conclusion = number(rule.probability), rule.conclusion
        outgoing = [PictureEdge(key, _key(conclusion), label(conclusion), not live)]
        if len(read) == len(rule.conditions) == 1 and is_bare(read[0]) and is_bare(conclusion):
            picture.edges.append(PictureEdge(incoming[0].start, outgoing[0].end, title, not live))
            return
    else:
        title = program.show(rule.action) if rule.action else "*"
        several = len(rule.outcomes) > 1
        title += "" if several or rule.certain else f", {number(rule.outcomes[0].probability)}"
        outgoing = []
        for outcome in rule.outcomes:
            chance = [number(outcome.probability)] if several else []
            for effect in outcome.effects:
                parts = chance if is_bare(effect) else [*chance, label(effect)]
                outgoing.append(PictureEdge(key, _key(effect), ": ".join(parts)))
    compared = (c for c in map(as_written, rule.conditions) if not isinstance(c, Literal))
    tests = [program.show(c) for c in compared if rule.variables or c.is_calculated]
    picture.nodes[key] = PictureNode((title, *tests), "rule")
    picture.edges += [*incoming, *outgoing]


def _links(drawn: Sequence[_DrawnRule]) -> list[PictureEdge]:
    live: dict[tuple[Atom, Atom], bool] = defaultdict(bool)
    for one in drawn:
        for condition in _condition_literals(one.rule):
            for stated in stated_by(one.rule):
                live[_key(condition), _key(stated)] |= one.live
    return [PictureEdge(start, end, dashed=not alive) for (start, end), alive in live.items()]
