"""Action rules from a trace: the order of the passes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ruledsl.data.trace import Trace
from ruledsl.learning.traces.alignment import aligned
from ruledsl.learning.traces.certain import certain_clauses, with_twins_joined
from ruledsl.learning.traces.dependence import uncertain_clauses
from ruledsl.learning.traces.examples import Examples, Model
from ruledsl.learning.traces.findings import Clause, Sites, findings_of
from ruledsl.learning.traces.flicker import Flicker, without_strays
from ruledsl.learning.traces.growth import grow, regrow
from ruledsl.learning.traces.items import find_items, with_items
from ruledsl.learning.traces.log import Log
from ruledsl.learning.traces.report import Learned, Report
from ruledsl.learning.traces.rows import Rows
from ruledsl.learning.traces.settings import Settings
from ruledsl.learning.traces.terms import Rule, is_impersonal
from ruledsl.learning.traces.views import Workshop
from ruledsl.learning.traces.writing import Names

__all__ = ["Learned", "learn"]

Progress = Callable[[str, int, int], None]

_FEWEST_CHANGES = 10


def learn(
    trace: Trace, settings: Settings | None = None, progress: Progress | None = None
) -> Learned:
    settings, progress = settings or Settings(), progress or (lambda *_: None)
    report = Report(trace)
    report.check_near(settings.near or {})
    if not len(trace):
        return report.too_small()
    if settings.match_objects or trace.unnamed:
        trace = aligned(trace, settings.history > 0, progress)
        report.note_matching()
    shop = Workshop(Log(trace, settings.history), settings)
    models = _quick(shop, progress)
    if not (trace.unnamed or all(map(_is_settled, models))):
        flicker = Flicker(trace, models)
        if flicker.found:
            shop, models = _denoised(flicker, models, settings, progress)
            report.note_flicker(flicker.missing)
    trace = shop.log.trace
    models = _thorough(shop, models, progress)
    if _is_too_small(models):
        return report.too_small()
    names = Names(shop.log)
    items = {names.fresh(f"{item.trial.action}-works"): item for item in find_items(shop, models)}
    if items:
        log = Log(with_items(trace, items), settings.history, shop.log.constants[1:])
        shop = Workshop(log, settings)
        models = _thorough(shop, _quick(shop, progress), progress)
    progress("Fitting probabilities", 0, 1)
    clauses = _clauses(shop, models) + [c for n, item in items.items() for c in item.clauses(n)]
    return report.of(shop.log, trace, clauses, items)


def _denoised(
    flicker: Flicker, models: list[Model], settings: Settings, progress: Progress
) -> tuple[Workshop, list[Model]]:
    """Better rules mend more frames, and mended frames give better rules."""
    for mending in (True, True, True, False, False):
        latest = models[0].examples.shop.log.trace
        trace = flicker.smoothed(models) if mending else without_strays(latest, models)
        shop = Workshop(Log(trace, settings.history), settings)
        models = _quick(shop, progress)
        if not models:
            break
    return shop, models


def _is_too_small(models: Sequence[Model]) -> bool:
    """Whether no rule is significant, and there are too few changes even for base rates."""
    most = max((len(model.examples.effect.steps) for model in models), default=0)
    return most < _FEWEST_CHANGES and all(len(model.rules) == 1 for model in models)


def _quick(shop: Workshop, progress: Progress) -> list[Model]:
    """Each effect's rules about the objects that actions name or lead to."""
    models = []
    for done, effect in enumerate(shop.log.effects):
        progress("Spawning rules", done, len(shop.log.effects))
        models.append(grow(Examples(shop, effect, thorough=False)))
        shop.known.update((rule, None) for rule in _reliable(models[-1]))
    return models


def _reliable(model: Model) -> Iterator[Rule]:
    return (
        rule for rule, p in zip(model.rules[1:], model.probabilities[1:], strict=True) if p == 1
    )


def _thorough(shop: Workshop, models: list[Model], progress: Progress) -> list[Model]:
    """A wider search, for the effects that the quick one did not settle."""
    shop.known = dict.fromkeys(rule for m in models if _is_settled(m) for rule in _reliable(m))
    better = []
    for done, quick in enumerate(models):
        progress("Strengthening rules", done, len(models))
        model = quick
        if not _is_settled(quick):
            model = regrow(quick)
            shop.known.update((rule, None) for rule in model.rules[1:])
            shop.release()
        better.append(model)
    return better


def _is_settled(model: Model) -> bool:
    """Whether the rules explain every change, and do not repeat what one rule could say."""
    rules = model.rules[1:]
    impersonal = [(rule.conditions, rule.head) for rule in rules if is_impersonal(rule)]
    few = all(sum(rule.action == other.action for other in rules) <= 3 for rule in rules)
    explained = model.exact and not model.probabilities[0]
    return explained and few and len(set(impersonal)) == len(impersonal)


def _clauses(shop: Workshop, models: Sequence[Model]) -> list[Clause]:
    examples: dict[str, list[Rows]] = {}
    for model in models:
        examples.setdefault(model.examples.effect.name, []).append(model.examples.rows)
    sites = Sites(shop, examples)
    findings = {rule: p for model in models for rule, p in findings_of(model).items()}
    certain, left = certain_clauses(sites, findings)
    sure = [rule for clause in certain for rule in clause.rules]
    return with_twins_joined(certain + uncertain_clauses(sites, left, sure))
