"""Action rules from a trace: the order of the passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ruledsl.data.trace import Trace
from ruledsl.learning.traces.candidates.log import Log
from ruledsl.learning.traces.candidates.rows import Rows
from ruledsl.learning.traces.candidates.terms import Rule, is_impersonal
from ruledsl.learning.traces.candidates.views import Workshop
from ruledsl.learning.traces.clauses.certain import certain_clauses
from ruledsl.learning.traces.clauses.dependence import uncertain_clauses
from ruledsl.learning.traces.clauses.findings import Clause, Findings, Sites, findings_of
from ruledsl.learning.traces.clauses.tidying import tidied
from ruledsl.learning.traces.clauses.writing import fresh, names_in
from ruledsl.learning.traces.frames.alignment import aligned
from ruledsl.learning.traces.frames.flicker import Flicker, without_strays
from ruledsl.learning.traces.growing.companions import accompanied
from ruledsl.learning.traces.growing.examples import Examples, Model
from ruledsl.learning.traces.growing.growth import grow, regrow
from ruledsl.learning.traces.growing.items import find_items, with_items
from ruledsl.learning.traces.growing.tabulation import tabulated
from ruledsl.learning.traces.report import LearnedFile, Report
from ruledsl.learning.traces.settings import TraceSettings

__all__ = ["LearnedFile", "learn"]

Progress = Callable[[str, int, int], None]

_FEWEST_CHANGES = 10


def learn(
    trace: Trace, settings: TraceSettings | None = None, progress: Progress | None = None
) -> LearnedFile:
    settings, progress = settings or TraceSettings(), progress or (lambda *_: None)
    report = Report(trace)
    report.check_near(settings.near or {})
    if not len(trace):
        return report.too_small()
    if settings.match_objects or trace.unnamed:
        trace = aligned(trace, settings.history > 0, progress)
        report.note_matching()
    study = _Study(Log(trace, settings.history), settings, progress)
    if not (trace.unnamed or all(map(_is_settled, study.models))):
        flicker = Flicker(trace, study.models)
        if flicker.found:
            study = _denoised(flicker, study)
            report.note_flicker(flicker.missing)
    study.strengthen()
    if study.is_too_small():
        return report.too_small()
    trace, taken = study.log.trace, names_in(study.log)
    found = find_items(study.shop, study.models)
    items = {fresh(f"{item.trial.action}-works", taken): item for item in found}
    if items:
        study = study.again(with_items(trace, items))
        study.strengthen()
    progress("Fitting probabilities", 0, 1)
    switches = [clause for name, item in items.items() for clause in item.clauses(name)]
    return report.of(study.log, trace, study.clauses() + switches, items)


class _Study:
    """Starts with each effect's rules about the objects that actions name or lead to."""

    def __init__(self, log: Log, settings: TraceSettings, progress: Progress) -> None:
        self.log, self.shop, self.progress = log, Workshop(log, settings), progress
        self.models: list[Model] = []
        self.tables: Findings = {}
        for done, effect in enumerate(log.effects):
            progress("Spawning rules", done, len(log.effects))
            if table := tabulated(self.shop, effect):
                self.tables |= table
            else:
                self.models.append(grow(Examples(self.shop, effect, thorough=False)))
                self.shop.known |= _certain(self.models[-1:])

    def again(self, trace: Trace) -> _Study:
        settings = self.shop.settings
        return _Study(Log(trace, settings.history, self.log.constants[1:]), settings, self.progress)

    def strengthen(self) -> None:
        """A wider search, for the effects that the quick one did not settle."""
        self.shop.known = _certain(filter(_is_settled, self.models))
        self.shop.holding = [r for r in _certain(self.models) if r.action and not r.body]
        for done, quick in enumerate(self.models):
            self.progress("Strengthening rules", done, len(self.models))
            if not _is_settled(quick):
                self.models[done] = regrow(quick)
                self.shop.known |= dict.fromkeys(self.models[done].rules[1:])
                self.shop.release()
        self.models = accompanied(self.models)

    def is_too_small(self) -> bool:
        """Whether no rule is significant, and there are too few changes even for base rates."""
        most = max((len(effect.steps) for effect in self.log.effects), default=0)
        return most < _FEWEST_CHANGES and all(len(model.rules) == 1 for model in self.models)

    def clauses(self) -> list[Clause]:
        examples: dict[str, list[Rows]] = {}
        findings = dict(self.tables)
        for model in self.models:
            examples.setdefault(model.examples.effect.name, []).append(model.examples.rows)
            findings |= findings_of(model)
        sites = Sites(self.shop, examples)
        certain, left = certain_clauses(sites, findings)
        sure = [rule for clause in certain for rule in clause.rules]
        return tidied(self.log, certain + uncertain_clauses(sites, left, sure))


def _denoised(flicker: Flicker, study: _Study) -> _Study:
    """Better rules mend more frames, and mended frames give better rules."""
    for _ in range(3):
        study = study.again(flicker.smoothed(study.log.trace, study.models))
    for _ in range(2):
        study = study.again(without_strays(study.log.trace, study.models))
    return study


def _certain(models: Iterable[Model]) -> dict[Rule, None]:
    return dict.fromkeys(
        rule
        for model in models
        for rule, probability in zip(model.rules[1:], model.probabilities[1:], strict=True)
        if probability == 1
    )


def _is_settled(model: Model) -> bool:
    """Whether the rules explain every change, and do not repeat what one rule could say."""
    rules = model.rules[1:]
    impersonal = [(rule.conditions, rule.head) for rule in rules if is_impersonal(rule)]
    few = all(sum(rule.action == other.action for other in rules) <= 3 for rule in rules)
    explained = model.exact and not model.probabilities[0]
    return explained and few and len(set(impersonal)) == len(impersonal)
