"""`KnowledgeBase`, whose methods check their arguments and call the engines.

Each method imports its engine when it is called, so that a command loads only what it uses.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, overload

from attrs import evolve, field, frozen

from ruledsl.api import acting
from ruledsl.api.arguments import Texts, at_least, each, issue, trace_columns
from ruledsl.api.infer import case_beliefs, conjunction_explained, joint_assignments, with_notes
from ruledsl.api.lint import LintReport, cautions, lint_program, load_config, with_overrides
from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.options import GIVEN, SET, InferenceOptions
from ruledsl.data.options import ReadOptions
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.display.parts import Part
from ruledsl.display.result import Explanation, Result
from ruledsl.dynamics.cache import ActionCache
from ruledsl.files.rules import RecordingDisk, read_text, seen_from
from ruledsl.limits import Limits
from ruledsl.program import queries
from ruledsl.program.build import build, with_facts, with_intervention
from ruledsl.program.model import Program
from ruledsl.syntax import parser
from ruledsl.syntax.tree import Include, Load, Statement

if TYPE_CHECKING:
    from ruledsl.api.decisions import Decisions
    from ruledsl.api.draft import Draft, DraftEntry
    from ruledsl.api.drawing import Drawing
    from ruledsl.api.listing import Listing
    from ruledsl.api.match import MatchTable
    from ruledsl.api.policy import Policy
    from ruledsl.belief.ask.consultation import Consultation
    from ruledsl.belief.audit import Audit
    from ruledsl.belief.joint import Joint
    from ruledsl.belief.results.beliefs import Beliefs
    from ruledsl.convert.dbn import Dbn
    from ruledsl.data.partitions import Workers
    from ruledsl.dynamics.distribution import Distribution
    from ruledsl.dynamics.prediction import Prediction
    from ruledsl.dynamics.sample.simulation import Simulation
    from ruledsl.files.tables import TableSource
    from ruledsl.learning.progress import Progress
    from ruledsl.learning.relations.scoring import RelationScore
    from ruledsl.learning.tables.scoring import TableScore
    from ruledsl.learning.traces.scoring import TraceScore


@frozen(eq=False, repr=False)
class KnowledgeBase(Result):
    """Rules and facts that have passed every check. It never changes: methods return new values."""

    program: Program
    source: str | None = None
    """The text that it was read from, with comments."""
    path: str = ""
    warnings: tuple[Diagnostic, ...] = ()
    """Warnings from making it: notes from learning, or new facts whose names no rule mentions."""
    named_files: tuple[str, ...] = ()
    """The files that its `include` and `load` lines led to."""
    _edited: Draft | None = None
    """Its text after edits, which takes the place of `source`."""
    cache: InferenceCache = field(factory=InferenceCache)
    """The compiled belief rules, shared with every base that is derived from this one."""
    action_cache: ActionCache = field(factory=ActionCache)
    """The compiled action rules, likewise."""

    @property
    def statements(self) -> tuple[Statement, ...]:
        return self.program.statements

    @cached_property
    def draft(self) -> Draft:
        """Its statements and comments, in a form that can be edited."""
        from ruledsl.api.draft import Draft

        return self._edited or Draft.of(self.program, self.source, self.path)

    # Editing

    def given(self, facts: Texts) -> Self:
        """The same rules with these facts in place of the earlier ones on their variables."""
        parsed = [queries.fact(self.program, text, GIVEN) for text in self._texts(facts)]
        if not parsed:
            return self
        changed = evolve(self, program=with_facts(self.program, parsed), source=None, edited=None)
        return changed.with_warnings(queries.unknown_names(self.program, parsed))

    def intervene(self, facts: Texts) -> Self:
        """`given`, with these variables' own rules dropped: they say nothing of their causes."""
        parsed = [queries.fact(self.program, text, SET) for text in self._texts(facts)]
        if not parsed:
            return self
        program = with_intervention(self.program, parsed)
        changed = evolve(self, program=program, source=None, edited=None)
        return changed.with_warnings(queries.unknown_names(self.program, parsed))

    def given_row(self, data: TableSource, row: int | str, query: str) -> Self:
        """With the cells of one row as facts, as `infer` takes them to decide `query`.

        `row` is a number from 1, or `COLUMN=CELL`.
        """
        from ruledsl.api.row import row_facts

        queried = queries.claim(self.program, query).atom
        facts, warnings = row_facts(self.program, data, row, queried)
        return self.given(facts).with_warnings(warnings)

    def add(self, statements: Texts) -> Self:
        """With these statements at the end. Nothing is doubled, and facts replace earlier ones."""
        return self.add_entries(self.draft.parse(each(statements)))

    def add_entries(self, entries: Sequence[DraftEntry]) -> Self:
        """`add`, for statements that are already parsed."""
        from ruledsl.api.draft import facts_in

        unknown = queries.unknown_names(self.program, facts_in(entries))
        return self.with_draft(self.draft.add(entries)).with_warnings(w for w in unknown if w.hint)

    def add_file(self, path: str | PathLike[str], text: str | None = None) -> Self:
        """With a file's statements at the end. Pass its `text` if you have read it already."""
        text = read_text(path) if text is None else text
        return self.with_draft(self.draft.add_file(os.fspath(path), text))

    def add_learned(self, learned: KnowledgeBase, *, replace: bool = False) -> Self:
        """With the rules that `learn` found; with `replace`, in place of all of their kind."""
        return self.with_draft(self.draft.add_learned(learned.to_text(""), replace))

    def retract(self, statement: str | int) -> Self:
        """Without a statement, those with the numbers `3 5-7`, or the facts on a variable."""
        return self.replace(statement, ())

    def replace(self, old: str | int, new: Texts) -> Self:
        """With `new` in the place of `old`, which is given as for `retract`."""
        draft = self.draft
        return self.with_draft(draft.replace(draft.find(str(old)), draft.parse(each(new))))

    def with_draft(self, draft: Draft) -> Self:
        """The base after an edit of its `draft`."""
        path = draft.files[0] if draft.files else self.path
        source = self.source if path == self.path else None
        return evolve(
            self, program=draft.program, source=source, path=path, warnings=(), edited=draft
        )

    def with_reading(self, reading: ReadOptions) -> Self:
        """The same base, which reads any further table by these options."""
        if reading == self.program.reading:
            return self
        program = evolve(self.program, reading=reading)
        draft = self._edited and evolve(
            self._edited, program=program, readers=self._edited.readers.with_reading(reading)
        )
        return evolve(self, program=program, edited=draft)

    def with_warnings(self, diagnostics: Iterable[Diagnostic]) -> Self:
        return evolve(self, warnings=(*self.warnings, *diagnostics))

    def _texts(self, facts: Texts) -> tuple[str, ...]:
        """`each`. In a dict or a row, a yes/no variable's value may be spelt as a cell is."""
        return each(facts, self.program.signatures)

    def _assuming(self, facts: Texts, set: Texts = ()) -> Self:
        """The base for one call: `facts` are given, and warnings are issued."""
        base = self.given(facts).intervene(set)
        issue(base.warnings[len(self.warnings) :])
        return base

    def _after(
        self, state: Distribution | None, facts: Texts, do: Texts, see: Texts
    ) -> Distribution | None:
        """`state`, with `facts` holding now, or the first state; after `do` and then `see`.

        It is None with no state and no steps.
        """
        events = acting.as_events([*each(do), *map(acting.See, each(see))])
        if state and (facts or state.grounder.model.original is not self.program):
            state = self.resume(state, facts)
        for event in events:
            state = (state or self.start()).then(event)
        return state

    # Browsing

    def listing(self, name: str = "") -> Listing:
        """The numbered statements, or those that mention a name."""
        from ruledsl.api.listing import list_statements

        return list_statements(self.draft, name)

    def match(self, conditions: str | int, *, state: Distribution | None = None) -> MatchTable:
        """The bindings of some conditions, or of a rule, which may be given by its number."""
        from ruledsl.api.match import match_in_beliefs, match_in_state, parse_match
        from ruledsl.program.probes import with_probe

        query, in_state = parse_match(self.draft, str(conditions))
        if in_state:
            return match_in_state(query, state or self.start())
        program, probe = with_probe(self.program, query)
        probes = KnowledgeBase(program).infer((), probe, state=state)
        return match_in_beliefs(query, probes)

    # Belief rules

    @overload
    def infer(
        self,
        given: Texts = (),
        query: Texts = (),
        *,
        set: Texts = (),
        do: Texts = (),
        see: Texts = (),
        state: Distribution | None = None,
        method: str = "auto",
        independent: bool = False,
        seed: int = 0,
        samples: int | None = None,
        top: int | None = None,
    ) -> Beliefs: ...

    @overload
    def infer(
        self,
        given: Texts = (),
        query: Texts = (),
        *,
        set: Texts = (),
        data: TableSource,
        method: str = "auto",
        independent: bool = False,
        seed: int = 0,
        samples: int | None = None,
        top: int | None = None,
        threshold: float | str | None = None,
        workers: Workers | None = None,
    ) -> Decisions: ...

    def infer(
        self,
        given: Texts = (),
        query: Texts = (),
        *,
        set: Texts = (),
        do: Texts = (),
        see: Texts = (),
        state: Distribution | None = None,
        data: TableSource | None = None,
        method: str = "auto",
        independent: bool = False,
        seed: int = 0,
        samples: int | None = None,
        top: int | None = None,
        threshold: float | str | None = None,
        workers: Workers | None = None,
    ) -> Beliefs | Decisions:
        """Intervals for what the rules conclude, or for the patterns and conjunctions in `query`.

        `set` has interventions. After the actions `do` and then the observations `see`, from
        `state` or the first state, a belief is its mean over the predicted states.
        With `data`, a table's path or a data frame, a decision on each queried name for each row.
        `threshold`, such as 0.2 or "yes=0.2", then decides a rare value from that probability up.
        With `top`, that many of the likeliest beliefs or rows, highest estimate first.
        `method` is "auto", "ml", "exact" or "sample", which takes `seed` and `samples`.
        `independent` has ML updating assume independent conditions.
        """
        query, given, set = each(query), self._texts(given), self._texts(set)
        options = InferenceOptions.of(method, independent, seed, samples)
        at_least(1, top=top)
        if data is not None:
            from ruledsl.api.decisions import DecisionJob

            if do or see or state:
                raise TypeError("do, see and state are for one case, not the rows of data")
            program = self._assuming(given, set).program
            job = DecisionJob.of(program, query, options, threshold)
            decisions = job.decisions(data, workers, top)
            issue(decisions.warnings)
            return decisions
        if threshold is not None:
            raise TypeError("threshold decides the rows of data")
        base = self._assuming(given, set=set)
        state = base._after(state, [*given, *set], do, see)
        beliefs = case_beliefs(base.program, state, query, options, top, self.cache)
        return with_notes(beliefs, state) if state and (do or see) else beliefs

    def joint(
        self,
        query: Texts,
        given: Texts = (),
        *,
        set: Texts = (),
        do: Texts = (),
        see: Texts = (),
        state: Distribution | None = None,
        top: int = 1,
    ) -> Joint:
        """The `top` likeliest joint values of the variables in `query`; see `infer`."""
        at_least(1, top=top)
        base = self._assuming(given := self._texts(given), set=(set := self._texts(set)))
        state = base._after(state, [*given, *set], do, see)
        return joint_assignments(base.program, state, each(query), top)

    def infer_csv(
        self,
        data: TableSource,
        query: Texts,
        *,
        top: int | None = None,
        threshold: float | str | None = None,
        workers: Workers | None = None,
        **options: Any,
    ) -> Iterator[tuple[bytes, list[Diagnostic]]]:
        """`infer` with `data` as a stream: the CSV of each part, with any new warnings."""
        from ruledsl.api.decisions import DecisionJob

        job = DecisionJob.of(self.program, each(query), InferenceOptions.of(**options), threshold)
        return job.csv(data, workers, top)

    def explain(
        self,
        proposition: str | None = None,
        *,
        given: Texts = (),
        set: Texts = (),
        do: Texts = (),
        see: Texts = (),
        state: Distribution | None = None,
        method: str = "auto",
        independent: bool = False,
        seed: int = 0,
        samples: int | None = None,
    ) -> Explanation:
        """Why a proposition is believed or not. With none, every belief rule that fired.

        After steps, as for `infer`, a variable of the state gets what each step did to it.
        """
        options = InferenceOptions.of(method, independent, seed, samples)
        given, set, do, see = self._texts(given), self._texts(set), each(do), each(see)
        base, given = self._assuming(given, set), (*given, *set)
        program = base.program
        if proposition and queries.is_conjunction(program, proposition):
            state = base._after(state, given, do, see)
            part = partial(base.explain, state=state, method=method, independent=independent)
            (belief,) = case_beliefs(program, state, [proposition], options, None, self.cache)
            return conjunction_explained(program, belief, partial(part, seed=seed, samples=samples))
        literal = queries.claim(program, proposition) if proposition else None
        if not (state or do or see):
            from ruledsl.belief.explain.proposition import explain

            return explain(program, literal, options, self.cache)
        if proposition and literal and literal.atom.name not in program.concluded:
            start = base._after(state, given, (), ()) or base.start()
            return start.explain(proposition, acting.as_events([*do, *map(acting.See, see)]))
        if not program.belief_rules:
            message = "name the proposition to explain after these steps"
            raise RuleError(Diagnostic("usage", message, hint="`predict` lists what they change"))
        from ruledsl.dynamics.beliefs.explanation import explain_after
        from ruledsl.dynamics.beliefs.means import StateInference

        state = base._after(state, given, do, see) or base.start()
        return explain_after(StateInference(state), literal, options)

    def audit(self, data: Any, given: Texts = ()) -> Audit:
        """Each rule's updated probability and error, against a table or facts with arguments."""
        from ruledsl.api.score import audit

        return audit(self._assuming(given).program, data)

    def ask(
        self,
        goal: str,
        given: Texts = (),
        *,
        do: Texts = (),
        see: Texts = (),
        state: Distribution | None = None,
        only: Texts = (),
        threshold: float = 0.5,
        method: str = "auto",
        independent: bool = False,
        seed: int = 0,
        samples: int | None = None,
    ) -> Consultation:
        """A consultation on a variable or a claim. A claim is accepted above `threshold`.

        `only` names the variables that may be asked about. After steps, as for `infer`, an answer
        is an observation.
        """
        from ruledsl.belief.ask.consultation import consult
        from ruledsl.belief.ask.memory import OneCase
        from ruledsl.belief.ask.value_of_information import Goal

        options = InferenceOptions.of(method, independent, seed, samples)
        base = self._assuming(given := self._texts(given))
        program, state = base.program, base._after(state, given, do, see)
        literal = queries.claim(program, goal, "<goal>")
        patterns = [queries.pattern(program, text, "--only") for text in each(only)]
        wanted = Goal(literal, options, threshold)
        if not state:
            return consult(OneCase(program, self.cache), wanted, patterns)
        from ruledsl.dynamics.beliefs.memory import AfterSteps

        return consult(AfterSteps(state, literal.atom), wanted, patterns)

    # Action rules

    def start(self) -> Distribution:
        """The first state, to move on one action or observation at a time."""
        from ruledsl.dynamics.distribution import Distribution

        return Distribution.first(self.program, self.action_cache)

    def resume(self, state: Distribution, given: Texts = ()) -> Distribution:
        """A state that was reached under other rules, under these, with `given` holding now."""
        facts = [queries.fact(self.program, text, GIVEN) for text in self._texts(given)]
        return state.under(with_facts(self.program, facts), facts)

    def predict(
        self,
        do: Texts = (),
        *,
        see: Texts = (),
        given: Texts = (),
        query: Texts = (),
        states: bool = False,
        samples: int | None = None,
        seed: int = 0,
    ) -> Prediction:
        """The state after the actions `do` and then the observations `see`.

        It is exact, unless `samples` asks for an estimate from that many runs.
        """
        from ruledsl.dynamics.predict import predict

        if samples is not None:
            at_least(1, samples=samples)
            at_least(0, seed=seed)
        events = acting.as_events([*each(do), *map(acting.See, each(see))])
        program = self._assuming(given).program
        result = predict(program, events, each(query), states, samples, seed, self.action_cache)
        return evolve(result, warnings=(*acting.missing_first_state(program), *result.warnings))

    def predict_trace(self, data: Any, **columns: Any) -> Iterator[Prediction]:
        """A prediction for each step of a trace. `columns` are named as in `learn`."""
        from ruledsl.api.data_kinds import trace_for
        from ruledsl.dynamics.likelihood.replay import predictions

        trace = trace_for(self.program, data, trace_columns(**columns), need_next=False)
        return predictions(self.program, trace)

    def simulate(
        self, steps: int, episodes: int = 1, *, do: Texts = (), given: Texts = (), seed: int = 0
    ) -> Simulation:
        """A sampled trace. The actions `do` are taken in turn; with none, they are random."""
        from ruledsl.dynamics.sample.simulation import Simulation

        at_least(0, steps=steps, episodes=episodes, seed=seed)
        program = self._assuming(given).program
        actions = [queries.action(program, text) for text in each(do)]
        untried = () if actions else acting.untried_amounts(program)
        warnings = *acting.missing_first_state(program), *untried
        return Simulation(program, steps, episodes, actions, seed, warnings)

    def plan(
        self,
        goal: str | None = None,
        *,
        given: Texts = (),
        do: Texts = (),
        see: Texts = (),
        state: Distribution | None = None,
        horizon: int | None = None,
        discount: float | None = None,
        seconds: float = 30,
    ) -> Policy:
        """The best policy for the `reward` lines or the goal that is found within `seconds`.

        It starts from `state` or the first state, after the actions `do` and then `see`.
        """
        from ruledsl.api.policy import Policy
        from ruledsl.plan.deadline import Deadline

        deadline, base = Deadline(seconds), self._assuming(given := self._texts(given))
        start = base._after(state, given, do, see) or base.start()
        return Policy(start, goal, horizon, discount, deadline)

    # Data

    def fit(
        self,
        data: Any,
        *,
        progress: Progress | None = None,
        **columns: Any,
    ) -> KnowledgeBase:
        """The same text with maximum-likelihood probabilities, its comments and layout kept.

        A table or facts fit belief rules, and a trace action rules. `columns` are as in `learn`.
        """
        from ruledsl.api.fit import fitted_text

        roles = trace_columns(**columns)
        if draft := self._edited:  # fit it as one text, and copy the probabilities back
            text, path = draft.text(""), "<session>"
            whole = self._reparsed(text, path)
            fitted, notes = fitted_text(whole.program, text, path, data, roles, progress)
            base = self.with_draft(draft.with_probabilities(fitted))
            return base.with_warnings(draft.relocate(notes, text, path))
        text, path = self.to_text(), self.path or "<text>"
        base = self if self.source is not None else self._reparsed(text, path)
        fitted, notes = fitted_text(base.program, text, path, data, roles, progress)
        return self._reparsed(fitted, path).with_warnings(notes)

    def _reparsed(self, text: str, path: str) -> KnowledgeBase:
        """Another text, whose `include` and `load` lines are read as this base's are."""
        stand_ins = (self._edited.readers if self._edited else self.program).stand_ins
        return from_text(
            text, path, self.program.limits, RecordingDisk(self.program.reading, stand_ins)
        )

    def score(
        self,
        data: Any,
        *,
        target: str | None = None,
        method: str = "auto",
        independent: bool = False,
        seed: int = 0,
        samples: int | None = None,
        weight: str | None = None,
        threshold: float | str | None = None,
        known: Any = (),
        **columns: Any,
    ) -> TableScore | TraceScore | RelationScore:
        """How well the belief rules predict a table's `target`, or the action rules a trace.

        `target` may be left out if the rules conclude just one of the table's columns.
        Rules with arguments rank held-out facts, among which the `known` facts are no rivals.
        """
        from ruledsl.api.score import score

        options = InferenceOptions.of(method, independent, seed, samples)
        known = known if isinstance(known, list | tuple) else [known]
        roles = trace_columns(**columns)
        return score(self.program, data, target, options, roles, weight, threshold, known)

    # Checks

    def lint(self, *, hints: bool = False, select: Texts = (), ignore: Texts = ()) -> LintReport:
        """The linter's findings. The arguments override the file's configuration."""
        config = with_overrides(load_config(self.path), each(select), each(ignore), hints)
        return lint_program(self.program, self.path, self.source, config)

    def cautions(self, given: Texts = ()) -> tuple[Diagnostic, ...]:
        """The warnings of `lint` that point to a silently wrong answer.

        It leaves out those that inference will give itself, once the facts are `given`.
        """
        facts = (queries.fact(self.program, text, GIVEN) for text in self._texts(given))
        observed = {literal.atom.name for fact in facts for literal in fact.literals}
        return cautions(self.program, self.path, self.source, observed)

    # Other forms

    def export(
        self,
        to: str,
        *,
        given: Texts = (),
        do: Texts = (),
        trees: bool = False,
        goal: str | None = None,
    ) -> str:
        """The text of a file as "ppddl", "ppddl-problem", "bif" or "dbn".

        "bif" is the belief rules' network or, with one action to `do`, its two-slice network.
        """
        from ruledsl.api.formats import exported_text

        program = self._assuming(given).program
        return exported_text(program, Span.at(self.path), to, each(do), trees, goal)

    def dbn(self, do: Texts = (), *, trees: bool = False) -> Dbn:
        """The two-slice network of each action in `do`, or else of every ground action."""
        from ruledsl.convert.dbn import Dbn

        return Dbn(self.program, each(do), trees, Span.at(self.path))

    def graph(
        self,
        *,
        given: Texts = (),
        do: str | None = None,
        query: Texts = (),
        rules: bool | None = None,
        method: str = "auto",
        independent: bool = False,
        seed: int = 0,
        samples: int | None = None,
    ) -> Drawing:
        """The rule net with its beliefs or, with `do`, that action's two-slice network.

        `query` keeps only what leads to those variables. `rules` says whether to draw each rule,
        or only the links between variables; by default a small net shows its rules.
        """
        from ruledsl.api.drawing import draw

        program = self._assuming(given).program
        options = InferenceOptions.of(method, independent, seed, samples)
        return draw(program, Span.at(self.path), do, each(query), rules, options)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the base as a file, atomically."""
        from ruledsl.files.atomic import write_text

        write_text(path, self.to_text(os.path.dirname(path)))

    def to_text(self, folder: str | None = None) -> str:
        """The base as a `.rules` file. With a `folder`, its paths are made relative to that."""
        from ruledsl.syntax.edits import Edit, apply
        from ruledsl.syntax.formatter import show_file

        def moved(line: Statement) -> Statement:
            if folder is not None and isinstance(line, Include | Load):
                return seen_from(folder, line)
            return line

        if self._edited:
            return self._edited.text(os.path.dirname(self.path) if folder is None else folder)
        if self.source is None:
            return show_file(map(moved, self.statements))
        if folder is None:
            return self.source
        lines = parser.parse(self.source, self.path, self.program.limits).statements
        return apply(
            self.source, (Edit(s.span, str(new)) for s in lines if (new := moved(s)) is not s)
        )

    def parts(self) -> Iterable[Part]:
        return self.to_text().expandtabs(4).splitlines()

    def __repr__(self) -> str:
        rules = len(self.program.belief_rules) + len(self.program.action_rules)
        return f"<KnowledgeBase: {rules} rules, {len(self.program.facts)} facts>"


def from_text(text: str, path: str, limits: Limits | None, disk: RecordingDisk) -> KnowledgeBase:
    document = parser.parse_interned(text, path, limits)
    program = build(document.statements, disk, limits, document.diagnostics)
    return KnowledgeBase(program, text, path, named_files=tuple(disk.paths))
