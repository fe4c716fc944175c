"""The explanation of one proposition: its method, its proof tree, and the evidence left unused."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from attrs import evolve

from ruledsl.belief.bayes.construction import faults
from ruledsl.belief.bayes.construction.case import GroundCase
from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.fired import fired_rules
from ruledsl.belief.explain.tree import ProofTree
from ruledsl.belief.infer import CaseInference, answers, uses_network
from ruledsl.belief.ml.checks import MOST_IGNORED
from ruledsl.belief.ml.updating import Updated
from ruledsl.belief.options import InferenceOptions, Method
from ruledsl.belief.solution import BY_ML, BY_SAMPLING, Solution
from ruledsl.belief.tables.columns import NameUsage
from ruledsl.belief.unknowns import no_base_rates
from ruledsl.diagnostics import Diagnostic, LimitError
from ruledsl.display.parts import Reason
from ruledsl.display.result import Explanation
from ruledsl.program.logic import is_ground
from ruledsl.program.model import Program
from ruledsl.syntax.tree import BLANK, Atom, ConcludedTest, Literal

WAY_PHRASES = {"causes": "as its causes add up", "evidence": "as its clues add up"}
MAX_DOWNSTREAM = 1000  # atoms visited in the search for evidence downstream of an unknown variable


def explain(
    program: Program, literal: Literal | None, options: InferenceOptions, cache: InferenceCache
) -> Explanation:
    """Explains a literal, or else lists the rules that fired. BLANK stands for each value."""
    case = CaseInference(program, options.independent, cache.rulebook(program), fold=False)
    options = evolve(options, explained=True)
    tree, warnings = _proof_tree(case.solve([literal.atom] if literal else [], options))
    if literal is None:
        return Explanation((*fired_rules(tree), *map(phrases.warning, warnings)))
    atom, variable = literal.atom, tree.net.atoms.find(literal.atom)
    if atom.name in program.defined:
        roots = [_by_definition(tree, literal)]
    elif tree.lookup.is_source(atom):
        roots = [_by_fact(tree, literal, variable)]
    else:
        roots = _by_rules(tree, literal, variable)
        roots += tree.continuations()
        notes = *map(phrases.warning, warnings), *_notes(tree, atom, options.method)
        roots[0] = evolve(roots[0], children=(*roots[0].children, *notes))
    return Explanation(tuple(evolve(r, role="title") for r in (*roots, *tree.continuations())))


def _proof_tree(solution: Solution) -> tuple[ProofTree, Sequence[Diagnostic]]:
    """A tree over the beliefs that `infer` gives, with the network's warnings."""
    net, wanted, options = solution.net, solution.selection.wanted, solution.options
    if not uses_network(solution):
        return ProofTree(Updated(net, next(answers(solution)).state)), ()
    from ruledsl.belief.bayes.posteriors import CasePosteriors  # many programs never need it

    case = GroundCase.of(solution.updating.compiled)
    posteriors = CasePosteriors(case, wanted, options, priors=not solution.selection.patterns)
    solved = posteriors.answers()
    premises = case.graph.ancestors(wanted) & ~wanted & (posteriors.origin == BY_ML)
    premises &= ~net.source | (posteriors.builder.roots & posteriors.builder.observed.any())
    if (premises & (posteriors.builder.built | posteriors.required)).any():
        # The premises need a run of their own: asking for more could change the wanted answers.
        further = CasePosteriors(case, wanted | premises, options)
        with suppress(LimitError):
            is_premise = premises[case.compiled.variable].repeat(2)
            solved.state.lower[is_premise] = further.answers().state.lower[is_premise]
            posteriors.origin[premises] = further.origin[premises]
            if (further.origin == posteriors.origin).all():
                posteriors = further  # its network has summed none of the premises out
    return ProofTree(Updated(net, solved.state), posteriors), solved.notes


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

    observed = bool(tree.posteriors and tree.posteriors.builder.observed[variable])

    def rule(instance: int) -> Reason:
        if not observed:
            return phrases.instance(net, instance, label="cannot change a fact", role="quiet")
        conditions = map(net.literal, filter(None, net.conditions[instance].tolist()))
        beliefs = [Reason(tree.headline(condition)) for condition in conditions]
        return phrases.instance(net, instance, label="it is evidence through", children=beliefs)

    instances = net.concluding[variable]
    rules = phrases.abridged(instances[net.live[instances]].tolist(), rule, "rules")
    return evolve(root, children=tuple(rules))


def _by_rules(tree: ProofTree, literal: Literal, variable: int) -> list[Reason]:
    """One tree, or for a bare variable, those of its most believed values."""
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
        return evolve(reason, text=f"{reason.text}, {_method(tree, literal.atom, variable)}")

    if variable <= 0 or tree.is_by_ml(variable):
        return phrases.abridged(literals, root, "values")
    others = faults.listed([tree.headline(other) for other in literals[1:]])
    return [evolve(root(literals[0]), detail=others)]


def _method(tree: ProofTree, atom: Atom, variable: int) -> str:
    if tree.posteriors and variable > 0 and tree.posteriors.origin[variable] == BY_SAMPLING:
        return "sampled, with 99% confidence"
    way = WAY_PHRASES.get(tree.program.combine.get(atom.name, ""))
    if variable <= 0 or tree.is_by_ml(variable):
        return way or "by ML updating"
    return way if way and not tree.evidence_on(variable) else "exact, by Bayes' rule"


def _notes(tree: ProofTree, atom: Atom, method: Method) -> Iterator[Reason]:
    """Contradictions, and the evidence that went unused."""
    net, variable = tree.net, tree.net.atoms.find(atom)
    yield from (phrases.warning(w) for v, w in tree.updated.contradictions if v == variable)
    has_rules = variable > 0 and (net.live[net.concluding[variable]].any() or net.source[variable])
    has_rules |= tree.program.combine.get(atom.name) == "causes"
    answered = method.uses_bayes and variable > 0 and tree.lookup.revised[variable]
    if (
        variable > 0
        and not answered
        and (ignored := tree.updated.ignored)
        and ignored.ignoring[variable]
    ):
        why = "--method ml follows the arrows only"
        if method.uses_bayes:
            why = "in a spreading process, a fact with an open row is a seed and no evidence"
        yield _ignored_evidence(tree, ignored.of(variable), [Reason(why, role="quiet")])
    elif not has_rules and (sources := _downstream_sources(tree, atom)):
        span = next(tree.lookup.reading(atom))[0].span
        yield _ignored_evidence(tree, sources, [phrases.warning(no_base_rates(net, [atom], span))])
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
    objects, names = set(atom.args), {atom.name, *(cited.name for cited in tree.used)}
    ancestors = NameUsage.of(tree.program).behind(list(names))
    ancestors |= {name.measured for name in ancestors if isinstance(name, ConcludedTest)}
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
