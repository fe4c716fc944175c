"""`KnowledgeBase`, and the functions that read one.

Each method imports its engine when it is called, so that a command loads only what it uses.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, overload
from warnings import warn

from attrs import evolve, frozen

from ruledsl.api import acting
from ruledsl.api.lint import Report, cautions, configuration, overridden, report
from ruledsl.api.usage import Texts, at_least, each
from ruledsl.display.parts import Explanation, Part, Result
from ruledsl.files.rules import NotingDisk, read_text, seen_from
from ruledsl.limits import Limits
from ruledsl.program import queries as asking
from ruledsl.program.build import build, with_facts
from ruledsl.program.model import Program
from ruledsl.syntax import parser
from ruledsl.syntax.diagnostics import Diagnostic, Span
from ruledsl.syntax.edits import Edit, apply
from ruledsl.syntax.formatter import show_file
from ruledsl.syntax.tree import Include, Load, Statement

if TYPE_CHECKING:
    from ruledsl.api.deciding import Decisions
    from ruledsl.api.drawing import Drawing
    from ruledsl.belief.ask.consultation import Consultation
    from ruledsl.belief.audit import Audit
    from ruledsl.belief.beliefs import Beliefs
    from ruledsl.convert.dbn import Dbn
    from ruledsl.data.partitions import Workers
    from ruledsl.dynamics.distribution import Distribution
    from ruledsl.dynamics.prediction import Prediction
    from ruledsl.dynamics.sample.simulation import Simulation
    from ruledsl.files.tables import Source
    from ruledsl.learning.progress import Progress
    from ruledsl.learning.tables.scoring import TableScore
    from ruledsl.learning.traces.scoring import TraceScore


@frozen(eq=False, repr=False)
class KnowledgeBase(Result):
    """Rules and facts that have passed every check. It never changes: methods return new values."""

    program: Program
    source: str | None = None
    """The text that it was read from or is to be saved as, comments and all."""
    path: str = ""
    warnings: tuple[Diagnostic, ...] = ()
    """What was noticed in making it: notes from learning, or given names that no rule mentions."""
    named_files: tuple[str, ...] = ()
    """The files that its `include` and `load` lines led to."""

    @property
    def statements(self) -> tuple[Statement, ...]:
        return self.program.statements

    def given(self, facts: Texts) -> Self:
        """The same rules with these facts in place of the earlier ones on their variables."""
        parsed = [parser.parse_fact(text, "--given") for text in each(facts)]
        if not parsed:
            return self
        changed = evolve(self, program=with_facts(self.program, parsed), source=None)
        return changed.warning(asking.unknown_names(self.program, parsed))

    def warning(self, diagnostics: Iterable[Diagnostic]) -> Self:
        """The same, with these added to its `warnings`."""
        return evolve(self, warnings=(*self.warnings, *diagnostics))

    def _assuming(self, facts: Texts) -> Self:
        """`given`, for one call. The caller never sees this base, so its warnings are issued."""
        base = self.given(facts)
        for diagnostic in base.warnings[len(self.warnings) :]:
            warn(str(diagnostic), stacklevel=3)
        return base

    # Belief rules

    @overload
    def infer(
        self,
        given: Texts = (),
        query: Texts = (),
        *,
        method: str = "auto",
        independent: bool = False,
    ) -> Beliefs: ...

    @overload
    def infer(
        self,
        given: Texts = (),
        query: Texts = (),
        *,
        data: Source,
        method: str = "auto",
        independent: bool = False,
        workers: Workers | None = None,
    ) -> Decisions: ...

    def infer(
        self,
        given: Texts = (),
        query: Texts = (),
        *,
        data: Source | None = None,
        method: str = "auto",
        independent: bool = False,
        workers: Workers | None = None,
    ) -> Beliefs | Decisions:
        """Intervals for what the rules conclude, or for the names and atoms in `query`.

        With `data`, a table's path or a data frame, a decision on each queried name for each row.
        `method` is "auto", "ml" or "exact". `independent` takes a rule's conditions to be so.
        """
        program = self._assuming(given).program
        if data is not None:
            from ruledsl.api.deciding import DecisionJob

            return DecisionJob.of(program, each(query), method, independent).decisions(
                data, workers
            )
        from ruledsl.belief.answers import infer

        patterns = [asking.pattern(program, text) for text in each(query)]
        return infer(program, patterns, method, independent)

    def explain(
        self,
        proposition: str,
        *,
        given: Texts = (),
        do: Texts = (),
        method: str = "auto",
        independent: bool = False,
    ) -> Explanation:
        """Why a proposition is believed, or is as it is after the actions `do`; or why not."""
        base = self._assuming(given)
        if actions := each(do):
            return base.start().explain(proposition, acting.as_events(actions))
        from ruledsl.belief.answers import check_method
        from ruledsl.belief.explain.proposition import explain

        check_method(method)
        literal = asking.proposition(base.program, proposition)
        return explain(base.program, literal, method, independent)

    def audit(self, data: Source, given: Texts = ()) -> Audit:
        """Each rule's updated probability and error, with a table as the joint distribution."""
        from ruledsl.api.letter_case import conformed
        from ruledsl.belief.audit import audit
        from ruledsl.files.tables import read_sheet

        program = self._assuming(given).program
        table, notes = conformed(program, read_sheet(data))
        found = audit(program, table)
        return evolve(found, warnings=notes + found.warnings)

    def ask(
        self,
        goal: str,
        given: Texts = (),
        *,
        only: Texts = (),
        threshold: float = 0.5,
        method: str = "auto",
        independent: bool = False,
    ) -> Consultation:
        """A consultation on a variable or a claim, which is decided for above `threshold`.

        `only` names the variables that may be asked about.
        """
        from ruledsl.belief.answers import check_method
        from ruledsl.belief.ask.consultation import consult
        from ruledsl.belief.ask.value_of_information import Goal

        check_method(method)
        program = self._assuming(given).program
        literal = asking.proposition(program, goal, "<goal>")
        patterns = [asking.pattern(program, text, "--only") for text in each(only)]
        # Weighing a question needs Bayes' rule before any evidence runs against the arrows.
        method = "eager" if method == "auto" else method
        return consult(program, Goal(literal, method, independent, threshold), patterns)

    # Action rules

    def start(self) -> Distribution:
        """The first state, to move on one action or observation at a time."""
        from ruledsl.dynamics.distribution import Distribution

        return Distribution.first(self.program)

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
        events = acting.as_events([*each(do), *map(acting.See, each(see))])
        program = self._assuming(given).program
        return acting.predict(program, events, each(query), states, samples, seed)

    def predict_trace(
        self, data: Any, *, action: str | None = None, episode: str | None = None
    ) -> Iterator[Prediction]:
        """A prediction for each step of a trace. `action` and `episode` name a table's columns."""
        from ruledsl.dynamics.likelihood.replay import predictions
        from ruledsl.files.traces import read_trace

        yes_no = {name: known.yes_no for name, known in self.program.signatures.items()}
        trace = read_trace(data, action=action, episode=episode, yes_no=yes_no, need_next=False)
        return predictions(self.program, trace)

    def simulate(
        self, steps: int, episodes: int = 1, *, do: Texts = (), given: Texts = (), seed: int = 0
    ) -> Simulation:
        """A sampled trace. The actions `do` are taken in turn; with none, they are random."""
        from ruledsl.dynamics.sample.simulation import Simulation

        at_least(0, steps=steps, episodes=episodes, seed=seed)
        program = self._assuming(given).program
        actions = [asking.action(program, text) for text in each(do)]
        return Simulation(program, steps, episodes, actions, seed)

    # Data

    def fit(
        self,
        data: Any,
        *,
        action: str | None = None,
        episode: str | None = None,
        progress: Progress | None = None,
    ) -> KnowledgeBase:
        """The same text with maximum-likelihood probabilities, its comments and layout kept.

        A table fits the belief rules, and a trace the action rules.
        """
        from ruledsl.api.fit import fitted_text

        text, path, limits = self.to_text(), self.path or "<text>", self.program.limits
        base = self if self.source is not None else parse(text, path, limits=limits)
        fitted, notes = fitted_text(base.program, text, path, data, action, episode, progress)
        return parse(fitted, path, limits=limits).warning(notes)

    def score(
        self,
        data: Any,
        *,
        target: str | None = None,
        method: str = "auto",
        independent: bool = False,
        action: str | None = None,
        episode: str | None = None,
    ) -> TableScore | TraceScore:
        """How well the belief rules predict a table's `target`, or the action rules a trace.

        `target` may be left out if the rules conclude just one of the table's columns.
        """
        from ruledsl.api.fit import score

        return score(self.program, data, target, method, independent, action, episode)

    # Checks

    def lint(self, *, hints: bool = False, select: Texts = (), ignore: Texts = ()) -> Report:
        """Slips and silently wrong answers. The arguments come before the file's configuration."""
        config = overridden(configuration(self.path), each(select), each(ignore), hints)
        return report(self.program, self.path, self.source, config)

    def cautions(self) -> tuple[Diagnostic, ...]:
        """The warnings of `lint` that point to a silently wrong answer."""
        return cautions(self.program, self.path, self.source)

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
        """The text of a file in one of `FORMATS`.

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
    ) -> Drawing:
        """The rule net with its beliefs or, with `do`, that action's two-slice network.

        `query` keeps only what leads to those variables. `rules` says whether to draw each rule,
        or only the links between variables; by default a small net shows its rules.
        """
        from ruledsl.api.drawing import draw

        program = self._assuming(given).program
        return draw(program, Span.at(self.path), do, each(query), rules, method, independent)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the base as a file, leaving either the old file or the whole new one."""
        from ruledsl.files.atomic import write_text

        write_text(path, self.to_text(os.path.dirname(path)))

    def to_text(self, folder: str | None = None) -> str:
        """The base as a `.rules` file. With a `folder`, other files are named from there."""

        def moved(line: Statement) -> Statement:
            if folder is not None and isinstance(line, Include | Load):
                return seen_from(folder, line)
            return line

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


def parse(text: str, path: str = "<text>", *, limits: Limits | None = None) -> KnowledgeBase:
    """The knowledge base that a text holds. Files that it names are sought beside `path`."""
    document, disk = parser.parse(text, path, limits), NotingDisk()
    program = build(document.statements, disk, limits, document.diagnostics)
    return KnowledgeBase(program, text, path, named_files=tuple(disk.paths))


def load(path: str | PathLike[str], *, limits: Limits | None = None) -> KnowledgeBase:
    """The knowledge base in a `.rules` file."""
    return parse(read_text(path), os.fspath(path), limits=limits)


def import_model(
    path: str | PathLike[str], *more: str | PathLike[str], limits: Limits | None = None
) -> KnowledgeBase:
    """A BIF network as belief rules, or a PDDL domain and its problem as action rules and facts."""
    from ruledsl.api.formats import imported_text

    text, warnings = imported_text(path, *more, limits=limits or Limits())
    return parse(text, "<imported>", limits=limits).warning(warnings)


def from_statements(
    lines: Iterable[Statement | str],
    path: str = "<learned>",
    *,
    limits: Limits | None = None,
    warnings: Iterable[Diagnostic] = (),
) -> KnowledgeBase:
    """Learned or imported statements, read back from their text so that they have lines."""
    return parse(show_file(lines), path, limits=limits).warning(warnings)
