"""The wording that all kinds of explanation share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ruledsl.belief.bayes.construction.faults import SHOWN as MOST_LISTED
from ruledsl.belief.bayes.construction.faults import listed
from ruledsl.belief.ground.net import Net
from ruledsl.diagnostics import NOWHERE, Diagnostic, Span
from ruledsl.display.parts import Interval, Reason, Role, brief
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, BeliefRule, ConcludedTest, Definition, Fact, Substitution, Var

T = TypeVar("T")

Ends = tuple[float, float]
Premises = Callable[[int], Sequence[Reason]]
"""The reasons for an instance's conditions."""

SHOWN = 5
"""How many entries of a long list are shown."""


def interval(lower: float, upper: float) -> str:
    return brief(Interval(lower, upper))


def short(value: Constant) -> Constant:
    """A long fraction to six digits or two decimals, whichever is more."""
    if not isinstance(value, float):
        return value
    return round(value, 2) if abs(value) >= 1e4 else float(f"{value:.6g}")


def written(program: Program, node: BeliefRule | Definition | Fact) -> str:
    """A statement's text. If loading expanded `the`, `_` or unnamed objects, its source line."""
    if isinstance(node, Fact):
        rewritten = any(percept.variables for percept in node.alternatives)
    else:
        rewritten = not all(variable.listed for variable in node.variables)
    lines = node.span.text.splitlines()
    return lines[0].strip() if rewritten and len(lines) == 1 else program.show(node)


def bindings(binding: Substitution) -> str:
    terms = ((v.name, t) for v, t in binding.items() if not isinstance(t, Var))
    bound = ", ".join(f"{name} = {printer.term(term)}" for name, term in terms)
    return bound and f"with {bound}"


def statement(
    program: Program,
    rule: BeliefRule | Definition,
    binding: Substitution,
    *notes: str,
    label: str = "",
    children: Sequence[Reason] = (),
    role: Role = "plain",
) -> Reason:
    """A rule or a definition with its line, its bindings, and notes on what it did."""
    detail = "\n".join(filter(None, [bindings(binding), *notes]))
    text = f"{label}: {written(program, rule)}" if label else written(program, rule)
    return Reason(text, detail, rule.span, tuple(children), role)


def instance(
    net: Net,
    number: int,
    *notes: str,
    label: str = "",
    children: Sequence[Reason] = (),
    role: Role = "plain",
) -> Reason:
    """A rule instance of the net, shown as `statement` shows a rule."""
    rule, binding = rule_of(net, number), net.substitution(number)
    return statement(net.program, rule, binding, *notes, label=label, children=children, role=role)


def overridden(net: Net, number: int, overriders: Sequence[int]) -> Reason:
    return instance(net, number, label=overridden_by(net, overriders), role="quiet")


def overridden_by(net: Net, overriders: Sequence[int]) -> str:
    lines = dict.fromkeys(rule_of(net, overrider).span.line for overrider in overriders)
    return f"overridden by line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"


def rule_of(net: Net, instance: int) -> BeliefRule:
    return net.program.belief_rules[int(net.rule[instance])]


def in_file(span: Span) -> Span:
    """The span, or NOWHERE if it lies in a command-line option or a typed answer."""
    return NOWHERE if span.path.startswith("--") or span.path == "<answer>" else span


def evidence(net: Net, variable: int, note: str = "", role: Role = "plain") -> Reason:
    """The fact that gives a source variable."""
    fact = net.sources.fact(variable)
    text = written(net.program, fact)
    if (number := measurement(net, variable)) and fact.alternatives[0].probability == 1:
        fact = net.sources.fact(number)
        text = f"{written(net.program, fact)}, so {text}"
    return Reason(text + note, span=in_file(fact.span), role=role)


def measurement(net: Net, variable: int) -> int | None:
    """The variable whose number has settled this one, if it is a concluded test."""
    atom = net.atoms.atom(variable)
    if isinstance(atom.name, ConcludedTest):
        number = net.atoms.find(Atom(atom.name.measured, atom.args))
        if number > 0 and net.source[number]:
            return number
    return None


def facts(net: Net, sources: Sequence[int]) -> str:
    """The first few of the facts on these variables, as a list in words."""
    return listed([evidence(net, source).text for source in sources[:MOST_LISTED]], len(sources))


def abridged(
    items: Sequence[T], reason: Callable[[T], Reason], kind: str, most: int = SHOWN
) -> list[Reason]:
    """Reasons for the first few items, and a count of the rest."""
    shown = len(items) if len(items) <= most + 1 else most
    rest = [Reason(f"and {len(items) - shown:,} more {kind}", role="quiet")]
    return [*map(reason, items[:shown]), *rest[: len(items) - shown]]


def warning(diagnostic: Diagnostic) -> Reason:
    return Reason(diagnostic.message, diagnostic.hint, in_file(diagnostic.span), role="warning")
