"""The explanation of one proposition: its method, its proof tree, and the evidence left unused."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import cast

import numpy as np
from attrs import evolve

from ruledsl.belief.bayes import faults
from ruledsl.belief.bayes.case import UNCERTAIN, GroundCase
from ruledsl.belief.bayes.posteriors import CasePosteriors
from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.bayes import BayesExplainer
from ruledsl.belief.explain.tree import ProofTree
from ruledsl.belief.infer import CaseInference, answers, uses_network
from ruledsl.belief.ml.checks import MOST_IGNORED
from ruledsl.belief.ml.updating import Updated
from ruledsl.belief.net import LIKELIEST
from ruledsl.belief.options import InferenceOptions, Method
from ruledsl.belief.solution import BY_BAYES, BY_SAMPLING, Answers
from ruledsl.belief.tables.columns import NameUsage
from ruledsl.belief.unknowns import no_base_rate
from ruledsl.diagnostics import Diagnostic
from ruledsl.display.parts import Reason
from ruledsl.display.result import Explanation
from ruledsl.program.logic import is_ground
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import BLANK, Atom, Literal, passes

MAX_DOWNSTREAM = 1000  # atoms visited in the search for evidence downstream of an unknown variable


def explain(
    program: Program, literal: Literal, options: InferenceOptions, cache: InferenceCache
) -> Explanation:
    """Explains a literal. The value BLANK stands for each of its variable's values."""
    case = CaseInference(program, options.independent, cache.rulebook(program), fold=False)
    solution = case.solve([literal.atom], options)
    net, atom = solution.net, literal.atom
    variable, posteriors = net.atoms.find(atom), None
    explained = evolve(solution, updating=evolve(solution.updating, explained=True))
    if uses_network(solution):
        compiled, wanted = solution.updating.compiled, solution.selection.wanted
        posteriors = CasePosteriors(GroundCase.of(compiled), wanted, options)
    found = posteriors.answers() if posteriors else next(answers(explained))
    tree = ProofTree(Updated(net, found.state))
    if atom.name in program.defined:
        roots = [_by_definition(tree, literal)]
    elif posteriors and variable > 0 and _has_network(posteriors, variable):
        roots = [_by_bayes(tree, literal, posteriors, found.notes)]
    elif tree.lookup.is_source(atom):
        roots = [_by_fact(tree, literal, variable)]
    elif variable > 0 and (net.way[variable] != LIKELIEST or _is_sampled(found, variable)):
        roots = [_by_its_rules(tree, literal, variable, _is_sampled(found, variable))]
    else:
        roots = _by_ml(tree, literal, variable)
        roots += tree.continuations()
        notes = _notes(tree, atom, options.method)
        roots[0] = evolve(roots[0], children=(*roots[0].children, *notes))
    return Explanation(tuple(evolve(r, role="title") for r in (*roots, *tree.continuations())))


def _by_definition(tree: ProofTree, literal: Literal) -> Reason:
    if literal.value != BLANK:
        root = tree.claim(literal, 0)
        return evolve(root, text=f"{root.text}, by definition")
    resolved = tree.defined_value(literal.atom)
    root, name = tree.claim(resolved, 0), tree.program.show(literal.atom)
    if not tree.holds(resolved):
        deictic = tree.program.defined[literal.atom.name] == "the"
        lack = "names nothing: not exactly one object fits" if deictic else "has no value"
        return evolve(root, text=f"{name} {lack}")
    return evolve(root, text=f"{tree.program.show(resolved)}, by definition")


def _by_fact(tree: ProofTree, literal: Literal, variable: int) -> Reason:
    net = tree.net
    root = phrases.evidence(net, variable) if literal.value == BLANK else tree.claim(literal, 0)

    def overruled(instance: int) -> Reason:
        return phrases.instance(net, instance, label="cannot change a fact", role="quiet")

    instances = net.concluding[variable]
    return evolve(
        root,
        children=tuple(
            phrases.abridged(instances[net.live[instances]].tolist(), overruled, "rules")
        ),
    )


def _has_network(posteriors: CasePosteriors, variable: int) -> bool:
    """Whether the variable is answered exactly, and not by its own rules alone."""
    builder = posteriors.builder
    if posteriors.origin[variable] != BY_BAYES or not builder.built[variable]:
        return False
    return len(builder.network(variable)[0]) > 1


def _is_sampled(found: Answers, variable: int) -> bool:
    return found.network is not None and found.network.item(variable) == BY_SAMPLING


def _by_its_rules(tree: ProofTree, literal: Literal, variable: int, sampled: bool) -> Reason:
    """A belief that has no steps to show, with the instances that bear on it."""
    net, instances = tree.net, tree.net.concluding[variable]
    if literal.value == BLANK:
        lower = dict(zip(net.values(variable), tree.updated.intervals(variable)[0], strict=True))
        literal = evolve(
            literal, value=max((v for v in lower if v is not None), key=lower.__getitem__)
        )
    way = f"as its {net.program.combine.get(literal.atom.name)} combine"
    text = f"{tree.program.show(literal)}: {phrases.interval(*tree.interval(literal))}"

    def with_premises(instance: int) -> Reason:
        rule, binding = phrases.rule_of(net, instance), net.substitution(instance)
        premises = tree.conditions([one.bind(binding) for one in rule.conditions], 0)
        return phrases.instance(net, instance, children=premises)

    rules = phrases.abridged(instances[net.live[instances]].tolist(), with_premises, "rules")
    return Reason(f"{text}, {'sampled' if sampled else way}", children=tuple(rules))


def _by_bayes(
    tree: ProofTree, literal: Literal, posteriors: CasePosteriors, notes: Sequence[Diagnostic]
) -> Reason:
    net = tree.net
    variable = net.atoms.find(literal.atom)

    def context(instance: int) -> list[Reason]:
        rule, binding = phrases.rule_of(net, instance), net.substitution(instance)
        bound = (c.bind(binding) for c in rule.conditions)
        return tree.conditions(
            [c for c in bound if not (isinstance(c, Literal) and is_free(c.atom))], 1
        )

    def is_free(atom: Atom) -> bool:
        return bool(posteriors.builder.code[max(net.atoms.find(atom), 0)] == UNCERTAIN)

    explainer = BayesExplainer(posteriors, variable, context)
    ends = zip(net.values(variable), *tree.updated.intervals(variable), strict=True)
    named = {value: (lower, upper) for value, lower, upper in ends if value is not None}
    detail = ""
    if literal.value == BLANK:
        literal = evolve(literal, value=max(named, key=named.__getitem__))
        others = [
            f"{printer.term(v)}: {phrases.interval(*p)}"
            for v, p in named.items()
            if v != literal.value
        ]
        detail = faults.listed(others)
    bound = cast(Constant, literal.value)
    values = posteriors.case.constants(variable)
    passing = [literal.op == "!=" if v is None else passes(v, literal.op, bound) for v in values]
    belief = phrases.interval(*explainer.belief(list(explainer.evidence), np.array(passing)))
    children = explainer.reasons(tree.program.show(literal), np.array(passing))
    tree.used.update(map(net.atoms.atom, (*explainer.variables, *explainer.fixed_conditions)))
    children += *map(phrases.warning, notes), *_irrelevant_facts(tree, literal.atom)
    text = f"{tree.program.show(literal)}: {belief}, exact, by Bayes' rule"
    return Reason(text, detail, children=tuple(children))


def _by_ml(tree: ProofTree, literal: Literal, variable: int) -> list[Reason]:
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
        if tree.is_unknown(literal):
            return reason
        return evolve(reason, text=f"{reason.text}, by ML updating")

    return phrases.abridged(literals, root, "values")


def _notes(tree: ProofTree, atom: Atom, method: Method) -> Iterator[Reason]:
    """Contradictions, and the evidence that went unused."""
    net, variable = tree.net, tree.net.atoms.find(atom)
    yield from (phrases.warning(w) for v, w in tree.updated.contradictions if v == variable)
    has_rules = variable > 0 and net.live[net.concluding[variable]].any()
    if variable > 0 and (ignored := tree.updated.ignored) and ignored.ignoring[variable]:
        why = "--method ml follows the arrows only"
        if method.uses_bayes:
            why = "in a spreading process, a fact with an open row is a seed and no evidence"
        yield _ignored_evidence(tree, ignored.of(variable), [Reason(why, role="quiet")])
    elif not has_rules and (sources := _downstream_sources(tree, atom)):
        span = next(tree.lookup.reading(atom))[0].span
        yield _ignored_evidence(tree, sources, [phrases.warning(no_base_rate(net, atom, span))])
    yield from _irrelevant_facts(tree, atom)


def _ignored_evidence(tree: ProofTree, sources: Sequence[int], why: Sequence[Reason]) -> Reason:
    tree.used.update(map(tree.net.atoms.atom, sources))
    facts = [phrases.evidence(tree.net, source).text for source in sources[:MOST_IGNORED]]
    text = f"evidence against the arrows went unused: {faults.listed(facts)}"
    if len(sources) > MOST_IGNORED:
        text += ", at least"
    return Reason(text, children=tuple(why), role="warning")


def _downstream_sources(tree: ProofTree, start: Atom) -> list[int]:
    """The source variables that rules lead to from an atom, whether or not those rules apply."""
    net, queue, sources = tree.net, [start], []
    seen = {start}
    for atom in islice(queue, MAX_DOWNSTREAM):
        heads = (rule.conclusion.atom.bind(binding) for rule, binding in tree.lookup.reading(atom))
        for head in heads:
            if head not in seen and is_ground(head):
                seen.add(head)
                if tree.lookup.is_source(head):
                    sources.append(net.atoms.find(head))
                else:
                    queue.append(head)
    return sources


def _irrelevant_facts(tree: ProofTree, atom: Atom) -> list[Reason]:
    """The facts about the atom's objects from which no rule leads to it."""
    objects, ancestors = set(atom.args), NameUsage.of(tree.program).behind([atom.name])
    irrelevant = [
        fact
        for fact in tree.program.facts
        if all(
            objects.issuperset(one.atom.args) and one.atom.name not in ancestors
            for one in fact.literals
        )
        and tree.used.isdisjoint(one.atom for one in fact.literals)
    ]
    if not irrelevant:
        return []
    texts = [tree.program.show(fact) for fact in irrelevant[: faults.SHOWN]]
    return [
        Reason(
            f"evidence that went unused: {faults.listed(texts, total=len(irrelevant))}",
            role="quiet",
        )
    ]
