"""The picture of the rule net, with its beliefs, sources and conflicts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ruledsl.belief.answers import infer
from ruledsl.belief.beliefs import Belief, Beliefs
from ruledsl.belief.ground.net import Net
from ruledsl.belief.listing import fits
from ruledsl.convert.drawing.picture import Edge, Kind, Node, Picture
from ruledsl.display.parts import Interval, number, plain
from ruledsl.program import queries as asking
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import BLANK, ActionRule, Atom, BeliefRule, Literal, Rule, Var, stated_by

MOST_RULES = 40
"""Past this, the rules themselves would hide the net's shape."""
MOST_VALUES = 8
INSTANCES_PER_ARROW = 200
"""Many instances share an arrow, and text needs no layout, so the limit on arrows stretches."""


class _Drawn(NamedTuple):
    rule: Rule
    live: bool


def draw_net(
    program: Program, query: Sequence[str], rules: bool | None, method: str, independent: bool
) -> Picture:
    """Belief rules are drawn ground. Action rules, and rules that no objects fit, as written."""
    patterns = [asking.pattern(program, text) for text in query]
    everything = [Atom(s.name, (BLANK,) * s.arity) for s in program.signatures.values()]
    beliefs = infer(program, everything, method, independent) if program.belief_rules else None
    drawn = list(_instances(beliefs.net, patterns)) if beliefs is not None else []
    ground = set(beliefs.net.rule.tolist()) if beliefs is not None else set()
    written = (rule for index, rule in enumerate(program.belief_rules) if index not in ground)
    asked = {pattern.name for pattern in patterns}
    lifted: list[Rule] = [*written, *program.action_rules]
    drawn += (
        _Drawn(rule, isinstance(rule, ActionRule))
        for rule in lifted
        if not asked or any(literal.atom.name in asked for literal in stated_by(rule))
    )
    picture = Picture()
    for rule, _ in drawn:
        for atom in (_key(literal) for literal in (*_read(rule), *stated_by(rule))):
            if atom not in picture.nodes:
                picture.nodes[atom] = _variable(program, atom, beliefs)
    if len(drawn) <= MOST_RULES if rules is None else rules:
        for index, (rule, live) in enumerate(drawn):
            _add_rule(picture, program, index, rule, live)
    else:
        picture.edges += _links(drawn)
    return picture


def _instances(net: Net, patterns: Sequence[Atom]) -> Iterator[_Drawn]:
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
        yield _Drawn(rule, bool(net.live[instance]))


def _leading_to(net: Net, patterns: Sequence[Atom]) -> Sequence[int]:
    names = {pattern.name for pattern in patterns}
    named = {v: net.atoms.atom(v) for v in range(1, len(net.atoms)) if net.atoms.name(v) in names}
    pending = [
        variable
        for variable, atom in named.items()
        for arguments in [[term for term in atom.args if not isinstance(term, Var)]]
        if any(atom.name == pattern.name and fits(arguments, pattern) for pattern in patterns)
    ]
    seen, instances = {0, *pending}, []
    while pending:
        own = net.concluding[pending.pop()]
        instances += own.tolist()
        read = set(net.variable_of(net.conditions.gather(own)[1]).tolist())
        pending += read - seen
        seen |= read
    return sorted(instances)


def _read(rule: Rule) -> list[Literal]:
    return [condition for condition in rule.conditions if isinstance(condition, Literal)]


def _key(literal: Literal) -> Atom:
    """The literal's variable, with `_` for each logical variable."""
    atom = literal.atom
    return atom.bind({term: Var("_") for term in atom.args if isinstance(term, Var)})


def _variable(program: Program, atom: Atom, beliefs: Beliefs | None) -> Node:
    name = program.show(atom)
    variable = -1
    if beliefs is not None and not any(isinstance(term, Var) for term in atom.args):
        variable = beliefs.net.atoms.find(atom)
    if beliefs is None or variable < 0:
        defined = atom.name in program.defined
        return Node((name, "defined") if defined else (name,), "quiet" if defined else "variable")
    known: dict[Literal, Belief] = {}
    yes_no = program.signatures[atom.name].yes_no
    for value in [TRUE] if yes_no else beliefs.net.values(variable):
        if value is not None:
            literal = Literal(atom, "=", value)
            if (belief := beliefs.get(program.show(literal))) is not None:
                known[literal] = belief
    telling = {k: b for k, b in known.items() if b.conflict or (b.lower, b.upper) != (0, 1)}
    conflict = any(belief.conflict for belief in known.values())
    source = bool(beliefs.net.source[variable])
    kind: Kind = (
        "conflict" if conflict else "source" if source else "variable" if telling else "quiet"
    )
    notes = ["conflict"] * conflict + ["source"] * source
    if any(belief.ignores for belief in known.values()):
        notes.append("ignores evidence")
    return Node((name, *_figures(program, telling, yes_no), *notes), kind)


def _figures(program: Program, beliefs: dict[Literal, Belief], yes_no: bool) -> Iterator[str]:
    possible = [pair for pair in beliefs.items() if yes_no or pair[1].upper > 0]
    if len(possible) > MOST_VALUES:
        possible.sort(key=lambda pair: -pair[1].lower)
    for literal, (_, lower, upper, *_) in possible[:MOST_VALUES]:
        figure = number(lower) if lower == upper else plain(Interval(lower, upper))
        if yes_no:
            yield {"0": FALSE, "1": TRUE}.get(figure, figure)
        else:
            yield _test(program, literal).removeprefix("= ") + f": {figure}" * (lower < 1)
    if len(possible) > MOST_VALUES:
        yield f"and {len(possible) - MOST_VALUES} more"


def _test(program: Program, literal: Literal) -> str:
    """What a literal says of its variable, such as `not` or `> 60`."""
    lag = f"[-{literal.lag}] " if literal.lag else ""
    if literal.op == "=" and literal.value in (TRUE, FALSE):
        yes_no = program.signatures[literal.atom.name].yes_no
        said = f"= {literal.value}" if not yes_no else "not" if literal.value == FALSE else ""
        return (lag + said).strip()
    return lag + program.show(Literal(Atom("X"), literal.op, literal.value)).removeprefix("X ")


def _add_rule(picture: Picture, program: Program, key: int, rule: Rule, live: bool) -> None:
    """A plain rule from one variable to another is an arrow. Any other is a node of its own."""

    def label(literal: Literal) -> str:
        lifted = any(isinstance(term, Var) for term in literal.atom.args)
        return program.show(literal) if lifted else _test(program, literal)

    incoming = [Edge(_key(literal), key, label(literal), not live) for literal in _read(rule)]
    if isinstance(rule, BeliefRule):
        title, conclusion = number(rule.probability), rule.conclusion
        outgoing = [Edge(key, _key(conclusion), label(conclusion), not live)]
        if len(incoming) == len(rule.conditions) == 1 and not incoming[0].label + outgoing[0].label:
            picture.edges.append(Edge(incoming[0].start, outgoing[0].end, title, not live))
            return
    else:
        title = program.show(rule.action) if rule.action else "*"
        several = len(rule.outcomes) > 1
        title += "" if several or rule.certain else f", {number(rule.outcomes[0].probability)}"
        outgoing = [
            Edge(key, _key(e), f"{f'{number(o.probability)}: ' * several}{label(e)}".strip(": "))
            for o in rule.outcomes
            for e in o.effects
        ]
    tests = (program.show(c) for c in rule.conditions if not isinstance(c, Literal))
    picture.nodes[key] = Node((title, *(tests if rule.variables else ())), "rule")
    picture.edges += [*incoming, *outgoing]


def _links(drawn: Sequence[_Drawn]) -> list[Edge]:
    live: dict[tuple[Atom, Atom], bool] = defaultdict(bool)
    for one in drawn:
        for condition in _read(one.rule):
            for stated in stated_by(one.rule):
                live[_key(condition), _key(stated)] |= one.live
    return [Edge(start, end, dashed=not alive) for (start, end), alive in live.items()]
