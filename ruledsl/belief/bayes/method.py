"""Which parts of a net are answered exactly, and their answers.

`exact` answers all that is wanted, or raises. `auto` answers a complete part if evidence runs
against the arrows in it, or in another complete part of its region. `eager` answers every complete
part, and gives an impossible row of a table no probability at all.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ruledsl.belief.bayes.job import Exact, Job, Locate, Variables, backward_rows
from ruledsl.belief.bayes.network import Codes, Flags
from ruledsl.belief.bayes.widening import counterpart, narrowed, recoded, widened
from ruledsl.belief.ground.net import Net
from ruledsl.data.table import UNKNOWN


def posteriors(net: Net, method: str, queried: Variables | None = None) -> Exact:
    """For one case. With no `queried` variables, all are wanted."""
    if method == "auto" and _only_cycles_lead_back(net):
        return Exact()
    wide = widened(net)
    job = Job(wide, method, None if queried is None else _among(queried, net, wide))
    if method != "auto":
        job.solve(job.scope)
    elif (answered := job.solve(job.scope & job.backward, warn=True)).any():
        job.solve(job.parts.around(answered) & ~job.backward)
    return _narrowed(job.found, net, wide)


def row_posteriors(
    net: Net,
    method: str,
    known: Mapping[int, Codes],
    queried: Variables,
    locate: Locate,
    count: int,
) -> Exact:
    """For `count` rows, in which `known` has codes into `net.values`, or UNKNOWN."""
    wide = widened(net)
    cells = {
        counterpart(variable, net, wide): recoded(
            _with_fact(net, variable, codes), variable, net, wide
        )
        for variable, codes in known.items()
    }
    job = Job(wide, method, _among(queried, net, wide), cells, count, locate)
    if method != "auto":
        for model in job.models(job.scope):
            job.answer(model, model.complete)
    else:
        _answer_backward_rows(job)
    return _narrowed(job.found, net, wide)


def _only_cycles_lead_back(net: Net) -> bool:
    """Whether each variable that leads to a source lies in a cycle, which settles it cheaply."""
    tails, heads = net.links
    leading = tails[net.source[heads]]
    return bool((net.cyclic | net.source)[leading].all())


def _answer_backward_rows(job: Job) -> None:
    chosen: dict[int, Flags] = {}
    models = list(job.models(job.scope & job.backward, warn=True))
    for model in models:
        region = job.parts.region.item(model.first)
        chosen[region] = chosen.get(region, np.False_) | backward_rows(model) & model.complete
    if chosen:
        models += job.models(job.parts.around(np.array(list(chosen))) & ~job.backward)
    for model in models:
        job.answer(model, chosen[job.parts.region.item(model.first)] & model.complete)


def _among(variables: Variables, net: Net, wide: Net) -> Variables:
    return variables if wide is net else [counterpart(int(v), net, wide) for v in variables]


def _narrowed(found: Exact, net: Net, wide: Net) -> Exact:
    if wide is net:
        return found
    own = {counterpart(variable, wide, net): shares for variable, shares in found.of.items()}
    return Exact({v: narrowed(p, v, net, wide) for v, p in own.items() if v > 0}, found.warnings)


def _with_fact(net: Net, variable: int, codes: Codes) -> Codes:
    """The codes, with a certain fact's value in the empty cells."""
    codes = codes.astype(np.int32)
    if net.certain[variable] >= 0:
        codes[codes == UNKNOWN] = net.values(variable).index(
            net.constants.values[net.certain[variable]]
        )
    return codes
