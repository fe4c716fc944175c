"""The passes of inference, and `infer` for one case. `tables` runs the same passes on many."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

from attrs import evolve

from ruledsl.belief.beliefs import Beliefs, IgnoredFacts
from ruledsl.belief.cases import ONE_CASE, CaseTable
from ruledsl.belief.grounding import ForwardChaining, datalog_closure, foldable, ground
from ruledsl.belief.listing import list_closure, list_solution
from ruledsl.belief.ml.compiled import compile_net
from ruledsl.belief.ml.updating import MlUpdating, Updated
from ruledsl.belief.net import Net
from ruledsl.belief.options import DEFAULTS, ML_ONLY, InferenceOptions
from ruledsl.belief.overrides import find_overrides
from ruledsl.belief.rulebook import Rulebook, compile_rules
from ruledsl.belief.solution import Posteriors, Selection, Solution, select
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
    """Runs the passes: grounding, overriding, ML updating, and Bayes' rule where it applies.

    The last pass lists the results: `list_solution` for one case, and `Verdicts.read` for a table.
    """
    net = ground(program, rulebook, cases.inputs, folded)
    overrides = find_overrides(net)
    selection = select(net, patterns)
    updating = MlUpdating(
        compile_net(net, overrides), cases.on(net), options.independent, selection.wanted
    )
    posteriors = bayes_rule(updating, selection, options)
    return Solution(selection, updating, posteriors)


def bayes_rule(updating: MlUpdating, selection: Selection, options: InferenceOptions) -> Posteriors:
    net = updating.compiled.net
    if not options.method.uses_bayes or (
        options.needs_backward_evidence and not (net.source | net.inputs)[net.head].any()
    ):
        return Posteriors()
    from ruledsl.belief.bayes.posteriors import posteriors  # most programs never need the package

    return posteriors(updating, selection.wanted if selection.patterns else None, options)


def infer(
    program: Program, patterns: Sequence[Atom] = (), options: InferenceOptions = DEFAULTS
) -> Beliefs:
    """The beliefs that fit the patterns. With none, those in all that rules conclude."""
    return CaseInference(program, options.independent).beliefs(patterns, options)


class CaseInference:
    """Answers queries on one case. The passes up to ML updating run once for all of them.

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
        self._updating: MlUpdating | None = None

    def beliefs(self, patterns: Sequence[Atom], options: InferenceOptions) -> Beliefs:
        program, names = self.program, {pattern.name for pattern in patterns}
        if not self._folded.isdisjoint(names):
            return self._unfolded.beliefs(patterns, options)
        derived = all(name in program.concluded or name in program.defined for name in names)
        if options.method.uses_ml and derived and (closure := self._closure):
            return Beliefs(self, options, list_closure(closure, patterns), closure.constants)
        solution = self._solve(patterns, options)
        net, updated, posteriors = solution.net, solution.updating.updated, solution.posteriors
        return Beliefs(
            self,
            options,
            list_solution(solution),
            net.constants,
            net.atoms.keys,
            IgnoredFacts(net, updated.ignored) if updated.ignored else None,
            (*posteriors.warnings, *solution.unresolved(updated.contradictions)),
            posteriors.gaps,
        )

    @property
    def updating(self) -> MlUpdating:
        return self._updating or self._solve((), ML_ONLY).updating

    @property
    def updated(self) -> Updated:
        return self.updating.updated

    @property
    def net(self) -> Net:
        """The net with a variable for every fact."""
        return self._unfolded.net if self._folded else self.updating.compiled.net

    def _solve(self, patterns: Sequence[Atom], options: InferenceOptions) -> Solution:
        if updating := self._updating:
            selection = select(updating.compiled.net, patterns)
            return Solution(selection, updating, bayes_rule(updating, selection, options))
        options = evolve(options, independent=self.independent)
        solution = solve(self.program, patterns, options, self.rulebook, folded=self._folded)
        self._updating = solution.updating
        return solution

    @cached_property
    def _closure(self) -> ForwardChaining | None:
        return datalog_closure(self.program, self.rulebook)

    @cached_property
    def _unfolded(self) -> CaseInference:
        return CaseInference(self.program, self.independent, self.rulebook, fold=False)
