"""The passes of inference, and `infer` for one case. `tables` runs the same passes on many."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import starmap

from attrs import evolve

from ruledsl.arrays.types import Floats
from ruledsl.belief.cases import ONE_CASE, CaseTable
from ruledsl.belief.combining import settle_combined
from ruledsl.belief.ground.forward_chaining import ForwardChaining, datalog_closure
from ruledsl.belief.ground.grounding import foldable, ground, ground_in_full
from ruledsl.belief.ground.net import Net
from ruledsl.belief.ground.overrides import find_overrides
from ruledsl.belief.ground.rulebook import Rulebook, compile_rules
from ruledsl.belief.ml.compiled import compile_net
from ruledsl.belief.ml.updating import MlUpdating, Updated
from ruledsl.belief.options import AUTO, DEFAULTS, ML, ML_ONLY, InferenceOptions
from ruledsl.belief.results.beliefs import Beliefs, IgnoredFacts
from ruledsl.belief.results.listing import list_answers, list_closure
from ruledsl.belief.screening import needs_network
from ruledsl.belief.solution import BY_ML, Answers, Solution, select
from ruledsl.belief.unknowns import unknown_conditions
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.program.measurements import concluded_tests, with_settled_tests
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Atom


def solve(
    program: Program,
    patterns: Sequence[Atom],
    options: InferenceOptions,
    rulebook: Rulebook | None = None,
    cases: CaseTable = ONE_CASE,
    folded: Collection[str] = (),
) -> Solution:
    """Runs the passes that need no probabilities: grounding and overriding. `answers` goes on."""
    grounding = ground_in_full if options.method.uses_bayes else ground
    net = grounding(with_settled_tests(program), rulebook, cases.inputs, folded)
    compiled, selection = compile_net(net, find_overrides(net)), select(net, patterns)
    updating = MlUpdating(compiled, cases.on(net), options, selection.wanted)
    return Solution(selection, updating, options)


def answers(solution: Solution, probabilities: Floats | None = None) -> Iterator[Answers]:
    """Runs ML updating, and Bayes' rule where it may apply. `probabilities` replace the rules'.

    The last pass lists the results: `list_answers` for one case, and `Verdicts.read` for a table.
    """
    updating, options = solution.updating, solution.options
    compiled, observations = updating.compiled, updating.observations
    if not uses_network(solution):
        if solution.net.way.any():
            updating = evolve(updating, direct=settle_combined)
        if observations.cases is ONE_CASE and probabilities is None:
            yield Answers(slice(None), updating.updated.state)
        else:
            yield from starmap(Answers, updating.batches(probabilities))
        return
    from ruledsl.belief.bayes.rows import answer_rows  # many programs never need the package

    if probabilities is not None:
        compiled = compile_net(solution.net, compiled.overrides, probabilities)
    yield from answer_rows(compiled, observations, solution.selection, options)


def uses_network(solution: Solution) -> bool:
    updating, wanted = solution.updating, solution.selection.wanted
    return needs_network(updating.compiled, updating.observations, wanted, solution.options.method)


def missing_base_rates(solution: Solution) -> list[Diagnostic]:
    """Warnings on the unknown conditions of rules about what is observed.

    The exact method raises RuleError for them, and for those about what is wanted.
    """
    net, method = solution.net, solution.options.method
    if not method.uses_bayes:
        return []
    if not method.uses_ml:
        unanswered = solution.selection.wanted | net.source
        unanswered[net.head[net.live]], unanswered[0] = False, not net.live.any()
        if gaps := unknown_conditions(net, unanswered):
            raise RuleError(*gaps)
    observed = net.source & ~net.unchained
    observed[0] = False
    return [evolve(gap, severity="warning") for gap in unknown_conditions(net, observed)]


def infer(
    program: Program, patterns: Sequence[Atom] = (), options: InferenceOptions = DEFAULTS
) -> Beliefs:
    """The beliefs that fit the patterns. With none, those in all that rules conclude."""
    return CaseInference(program, options.independent).beliefs(patterns, options)


class CaseInference:
    """Answers queries on one case. The net is grounded once for all of them.

    With `fold`, certain loaded facts get no variables unless a query asks for them.
    """

    def __init__(
        self,
        program: Program,
        independent: bool,
        rulebook: Rulebook | None = None,
        fold: bool = True,
    ) -> None:
        self.program, self.independent = program, independent
        self.rulebook = compile_rules(program, rulebook)
        self._folded = foldable(program, self.rulebook) if fold and program.tables else set()
        self._solution: Solution | None = None

    def beliefs(self, patterns: Sequence[Atom], options: InferenceOptions) -> Beliefs:
        program, names = self.program, {pattern.name for pattern in patterns}
        if not self._folded.isdisjoint(names):
            return self._unfolded.beliefs(patterns, options)
        derived = all(name in program.concluded or name in program.defined for name in names)
        if options.method in (AUTO, ML) and derived and (closure := self._closure):
            sections = list_closure(closure, patterns, options.method)
            return Beliefs(self, options, sections, closure.constants)
        solution = self.solve(patterns, options)
        net, missing = solution.net, missing_base_rates(solution)
        (result,) = answers(solution)
        updated = Updated(net, result.state)
        return Beliefs(
            self,
            options,
            list_answers(solution, result),
            net.constants,
            net.atoms.keys,
            IgnoredFacts(net, updated.ignored) if updated.ignored else None,
            (*missing, *result.notes, *(warning for _, warning in updated.contradictions)),
            networked=result.network is not None and bool((result.network != BY_ML).any()),
        )

    @property
    def updating(self) -> MlUpdating:
        """ML updating alone, with `combine` lines ignored."""
        return (self._solution or self.solve((), ML_ONLY)).updating

    @property
    def updated(self) -> Updated:
        return self.updating.updated

    @property
    def net(self) -> Net:
        """The net with a variable for every fact."""
        return self._unfolded.net if self._folded else self.updating.compiled.net

    def solve(self, patterns: Sequence[Atom], options: InferenceOptions) -> Solution:
        options, last = evolve(options, independent=self.independent), self._solution
        if last and (
            last.options.method.uses_bayes == options.method.uses_bayes
            or not last.net.sources.facts.compound
        ):
            return Solution(select(last.net, patterns), last.updating, options)
        self._solution = solve(self.program, patterns, options, self.rulebook, folded=self._folded)
        return self._solution

    @cached_property
    def _closure(self) -> ForwardChaining | None:
        return (
            None if concluded_tests(self.program) else datalog_closure(self.program, self.rulebook)
        )

    @cached_property
    def _unfolded(self) -> CaseInference:
        return CaseInference(self.program, self.independent, self.rulebook, fold=False)
