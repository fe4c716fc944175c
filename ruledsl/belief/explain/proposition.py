"""The explanation of one proposition: the method, the reasons, and the evidence left unused."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import cast

import numpy as np
from attrs import evolve

from ruledsl.belief.answers import Solution
from ruledsl.belief.bayes import faults
from ruledsl.belief.bayes.widening import widened
from ruledsl.belief.beliefs import Beliefs
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.bayesian import Updating
from ruledsl.belief.explain.tree import Tree
from ruledsl.belief.literals import unbound
from ruledsl.belief.ml.ignored import MOST_IGNORED, ignored
from ruledsl.belief.ml.updating import update
from ruledsl.belief.tables.columns import Uses
from ruledsl.display.parts import Explanation, Reason, number
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import Diagnostic
from ruledsl.syntax.tree import BLANK, Atom, Literal, passes

DOWNSTREAM = 1000  # atoms searched for evidence that an unknown variable leads to


def explain(program: Program, literal: Literal, method: str, independent: bool) -> Explanation:
    """A literal with the value BLANK stands for each of its variable's values."""
    solution = Solution(program, independent, fold=False)
    tree = Tree(update(solution.net, independent, explained=True))
    net, atom = tree.net, literal.atom
    variable = net.atoms.find(atom)
    if atom.name in program.defined:
        roots = [_defined(tree, literal)]
    elif tree.lookup.is_source(atom):
        roots = [_source(tree, literal, variable)]
    else:
        beliefs = solution.answer([atom], method)
        if any(belief.method == "exact" for belief in beliefs):
            roots = [_exact(tree, literal)]
        else:
            roots = _likeliest(tree, literal, variable)
            roots += tree.continuations()
            notes = _notes(tree, atom, beliefs, method)
            roots[0] = evolve(roots[0], children=(*roots[0].children, *notes))
    return Explanation(tuple(evolve(r, role="title") for r in (*roots, *tree.continuations())))


def _defined(tree: Tree, literal: Literal) -> Reason:
    if literal.value != BLANK:
        root = tree.claim(literal, 0)
        return evolve(root, text=f"{root.text}, by definition")
    settled = tree.defined_value(literal.atom)
    root, name = tree.claim(settled, 0), tree.program.show(literal.atom)
    if not tree.holds(settled):
        return evolve(root, text=f"{name} names nothing: not exactly one object fits")
    return evolve(root, text=f"{tree.program.show(settled)}, by definition")


def _source(tree: Tree, literal: Literal, variable: int) -> Reason:
    net = tree.net
    root = phrases.evidence(net, variable) if literal.value == BLANK else tree.claim(literal, 0)

    def unheard(instance: int) -> Reason:
        return phrases.instance(net, instance, label="cannot change a fact", role="quiet")

    own = net.concluding[variable]
    return evolve(root, children=tuple(phrases.some(own[net.live[own]].tolist(), unheard, "rules")))


def _exact(tree: Tree, literal: Literal) -> Reason:
    net = widened(tree.net)
    variable = net.atoms.find(literal.atom)

    def context(instance: int) -> list[Reason]:
        rule, binding = phrases.rule_of(net, instance), net.substitution(instance)
        bound = (c.bind(binding) for c in rule.conditions if isinstance(c, Literal))
        return tree.conditions([c for c in bound if not is_free(c.atom)], 1)

    def is_free(atom: Atom) -> bool:
        return bool(updating.parts.free[max(net.atoms.find(atom), 0)])

    updating = Updating(net, variable, context)
    posterior = dict(zip(net.values(variable), updating.posterior(), strict=True))
    named = {value: share for value, share in posterior.items() if value is not None}
    detail = ""
    if literal.value == BLANK:
        literal = evolve(literal, value=max(named, key=named.__getitem__))
        others = [f"{printer.term(v)}: {number(p)}" for v, p in named.items() if v != literal.value]
        detail = faults.listed(others)
    bound = cast(Constant, literal.value)
    passing = [literal.op == "!=" if v is None else passes(v, literal.op, bound) for v in posterior]
    belief = number(float(np.dot(passing, list(posterior.values()))))
    children = updating.reasons(tree.program.show(literal), np.array(passing))
    tree.used.update(map(net.atoms.atom, (*updating.variables, *updating.circumstances)))
    children += _idle(tree, literal.atom)
    text = f"{tree.program.show(literal)}: {belief}, exact, by Bayes' rule"
    return Reason(text, detail, children=tuple(children))


def _likeliest(tree: Tree, literal: Literal, variable: int) -> list[Reason]:
    """The trees of ML updating: one, or one for each of the most believed values."""
    literals = [literal]
    if literal.value == BLANK:
        known = tree.program.signatures[literal.atom.name].values
        values = (*(tree.net.values(variable) if variable > 0 else ()), *known)
        literals = [evolve(literal, value=v) for v in dict.fromkeys(values) if v is not None]
        literals.sort(key=lambda one: -sum(tree.interval(one)))
    if not literals:
        return [Reason(f"{tree.program.show(literal.atom)}: unknown; nothing gives it a value")]

    def root(literal: Literal) -> Reason:
        reason = tree.claim(literal, 0)
        unknown = reason.text.endswith("unknown")
        return reason if unknown else evolve(reason, text=f"{reason.text}, by ML updating")

    return phrases.some(literals, root, "values")


def _notes(tree: Tree, atom: Atom, beliefs: Beliefs, method: str) -> Iterator[Reason]:
    """Contradictions, and the evidence that went unused."""
    net, variable = tree.net, tree.net.atoms.find(atom)
    yield from (fault(w) for v, w in tree.updated.contradictions if v == variable)
    founded = variable > 0 and net.live[net.concluding[variable]].any()
    if any(belief.ignores for belief in beliefs):
        lists = ignored(net, np.arange(len(net.atoms)) == variable)
        sources = lists[variable].tolist() if lists else []
        gaps = [fault(w) for w in beliefs.warnings if w.code in ("incomplete-network", "limit")]
        why = "--method ml follows the arrows only" if method == "ml" else "the rules form a cycle"
        yield _unused(tree, sources, gaps or [Reason(why, role="quiet")])
    elif not founded and (sources := _downstream(tree, atom)):
        span = next(tree.lookup.reading(atom))[0].span
        yield _unused(tree, sources, [fault(faults.no_base_rate(net, atom, span))])
    yield from _idle(tree, atom)


def _unused(tree: Tree, sources: Sequence[int], why: Sequence[Reason]) -> Reason:
    tree.used.update(map(tree.net.atoms.atom, sources))
    facts = [phrases.evidence(tree.net, source).text for source in sources[:MOST_IGNORED]]
    text = f"evidence against the arrows went unused: {faults.listed(facts)}"
    return Reason(
        text + ", at least" * (len(sources) > MOST_IGNORED), "", children=tuple(why), role="warning"
    )


def fault(diagnostic: Diagnostic) -> Reason:
    message = diagnostic.message.removesuffix(faults.IGNORED)
    return Reason(message, diagnostic.hint, phrases.in_file(diagnostic.span), role="warning")


def _downstream(tree: Tree, start: Atom) -> list[int]:
    """The sources that rules lead to from an atom, be they live or not."""
    net, queue, sources = tree.net, [start], []
    seen = {start}
    for atom in islice(queue, DOWNSTREAM):
        heads = (rule.conclusion.atom.bind(binding) for rule, binding in tree.lookup.reading(atom))
        for head in heads:
            if head not in seen and not unbound(head.args):
                seen.add(head)
                if tree.lookup.is_source(head):
                    sources.append(net.atoms.find(head))
                else:
                    queue.append(head)
    return sources


def _idle(tree: Tree, atom: Atom) -> list[Reason]:
    """The written facts on the same objects from which no rule leads to the atom."""
    own, behind = set(atom.args), Uses.of(tree.program).behind([atom.name])
    idle = [
        fact
        for fact in tree.program.facts
        if all(
            own.issuperset(one.atom.args) and one.atom.name not in behind for one in fact.literals
        )
        and tree.used.isdisjoint(one.atom for one in fact.literals)
    ]
    if not idle:
        return []
    texts = [tree.program.show(fact) for fact in idle[: faults.SHOWN]]
    return [
        Reason(f"evidence that went unused: {faults.listed(texts, total=len(idle))}", role="quiet")
    ]
