"""Each rule's frequency, updated probability and error."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ruledsl.belief.audit import arithmetic
from ruledsl.belief.audit.events import Events
from ruledsl.belief.audit.exceptions import Exceptions
from ruledsl.belief.audit.paths import Path, paths
from ruledsl.belief.audit.report import Audit, RuleAudit
from ruledsl.belief.bayes.network import Flags, Floats
from ruledsl.data.j_measure import j_measure
from ruledsl.data.table import Table
from ruledsl.program.facts import variables_of
from ruledsl.program.model import Program
from ruledsl.program.specificity import overrides
from ruledsl.syntax.tree import Atom, BeliefRule


def audit(program: Program, table: Table) -> Audit:
    events = Events(program, table)
    posterior, cases = events.updated()
    about: dict[Atom, dict[BeliefRule, Path]] = defaultdict(dict)
    ways = paths(events.rules, map(variables_of, events.facts))
    for rule, path in zip(events.rules, ways, strict=True):
        about[rule.conclusion.atom][rule] = path
    entries = [e for rules in about.values() for e in _rivals(rules, events, posterior, cases)]
    entries.sort(key=lambda entry: (-entry.misleads, entry.rule.span.line))
    given = tuple(map(program.show, events.facts))
    return Audit(program, tuple(entries), len(table), given, events.warnings)


def _rivals(
    ways: Mapping[BeliefRule, Path], events: Events, posterior: Floats, cases: Sequence[Flags]
) -> Iterator[RuleAudit]:
    """Audits the rules about one variable, on the rows where it is known."""
    rules, program = list(ways), events.program
    known = events.known(rules[0].conclusion.atom)
    counts = events.counts * known
    weights = counts / max(counts.sum(), 1)
    applies = [events.all(rule.conditions) & known for rule in rules]
    context = arithmetic.contexts(applies, len(known))
    overriders: list[list[BeliefRule]] = [[] for _ in rules]
    for override in overrides(rules, program.signatures, program.limits):
        overriders[override.general].append(rules[override.specific])
    exceptions = Exceptions(rules, events, context, weights)

    for rule, e, specific in zip(rules, applies, overriders, strict=True):
        h = events.all([rule.conclusion])
        j = j_measure(counts @ (h & e), counts @ e, counts @ h, max(counts.sum(), 1))
        yield RuleAudit(
            rule,
            rows=int(counts @ e),
            frequency=arithmetic.conditional(h, e, weights),
            updated=arithmetic.conditional(h, e, posterior),
            path=ways[rule],
            markov_gap=_gap(ways[rule], h, e, cases, weights),
            j=float(np.abs(j)),
            error=arithmetic.average_error(h, e, context, weights),
            bound=arithmetic.error_bound(h, e, weights),
            misleads=exceptions.error(rule, exceptions.governed(rule.conditions, specific)),
            proposal=exceptions.best(rule, specific),
        )


def _gap(path: Path, h: Flags, e: Flags, cases: Sequence[Flags], weights: Floats) -> float | None:
    """Eq. 8 says that, given the end of a rule that is near a source, the far end ignores it."""
    ends = {"backward": [(e, h)], "both": [(h, e), (e, h)]}.get(path, [(h, e)])
    gaps = (arithmetic.markov_gap(far, near, cases, weights) for far, near in ends)
    return max((gap for gap in gaps if gap is not None), default=None)
