"""The symbol table: infers each name's arity and values, and reports uses that disagree."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from ruledsl.diagnostics import Diagnostic, Span, did_you_mean
from ruledsl.program.model import Signature
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import BLANK, ORDERINGS, Atom, Literal, Var

YES_NO = (TRUE, FALSE)


class SymbolTable:
    """Gathers signatures. A declaration, or else a name's first use, settles what it is."""

    def __init__(
        self, faults: list[Diagnostic], known: Mapping[str, Signature] | None = None
    ) -> None:
        self.faults = faults
        self._signatures = dict(known or {})
        self._named: dict[str, dict[Constant, None]] = {}
        self._undecided: set[str] = set()

    def signatures(self) -> dict[str, Signature]:
        for name, values in self._named.items():
            old = self._signatures[name]
            self._signatures[name] = Signature(name, old.arity, tuple(values), False, old.span)
        return self._signatures

    def declare(self, name: str, arity: int, values: tuple[Constant, ...], span: Span) -> None:
        """`values` are all that the variable can have, or empty if those are open."""
        values = YES_NO if set(values) == set(YES_NO) else values
        known = self._signatures.setdefault(
            name, Signature(name, arity, values, bool(values), span)
        )
        if known.arity != arity:
            self.faults.append(arity_clash(name, arity, span, known.arity, known.span))
        elif set(known.values) != set(values):
            message = f"{printer.name(name)} is declared again, with other values"
            related = ((known.span, "first declared here"),)
            self.faults.append(
                Diagnostic("redeclared", message, span, "keep one of them", related=related)
            )

    def use(self, literal: Literal) -> None:
        atom, value = literal.atom, literal.value
        known = self._signatures.get(atom.name)
        if known is None or atom.name in self._undecided:
            earlier, known = known, self._introduce(literal, known)
            if known.closed and not earlier:
                return  # a yes/no variable's first use has no fault
        if known.arity != len(atom.args):
            self.faults.append(
                arity_clash(atom.name, len(atom.args), atom.span, known.arity, known.span)
            )
        elif fault := value_fault(literal, known):
            self.faults.append(fault)
        elif not known.closed and literal.op not in ORDERINGS and not isinstance(value, Var):
            if atom.name not in self._named:
                self._named[atom.name] = dict.fromkeys(known.values)
            self._named[atom.name][value] = None

    def _introduce(self, literal: Literal, earlier: Signature | None) -> Signature:
        name = literal.atom.name
        arity = earlier.arity if earlier else len(literal.atom.args)
        if isinstance(literal.value, Var) and literal.op not in ORDERINGS:
            self._undecided.add(name)  # `X = v` fits a yes/no variable as well as any other
        else:
            self._undecided.discard(name)
        values = YES_NO if literal.value in YES_NO else ()
        self._signatures[name] = Signature(name, arity, values, bool(values), literal.span)
        return self._signatures[name]


def value_fault(literal: Literal, known: Signature) -> Diagnostic | None:
    """The fault, if a literal's value is one that its variable cannot have."""
    value, ordered = literal.value, literal.op in ORDERINGS
    if known.closed:
        if not known.yes_no if ordered else value in known.value_set or isinstance(value, Var):
            return None
    elif value not in YES_NO:
        return None
    name, atom = printer.name(known.name), printer.show(literal.atom)
    values = [printer.term(value) for value in known.values[:12]]
    if known.yes_no:
        message = f"{name} is a yes/no variable elsewhere, but has a value here"
        hint = f"write {atom} or ~{atom}, or give it values throughout"
    elif value in YES_NO:
        message = f"{name} has values elsewhere, but is a yes/no variable here"
        example = values[0] if values else "VALUE"
        hint = f"write {atom} = {example}, or list true and false in a var line"
    else:
        assert not isinstance(value, Var)
        message = f"{printer.term(value)} is not a value of {name}"
        listed = "its values are " + " | ".join(values + ["..."] * (len(known.values) > 12))
        if known.ends and len(known.values) > 12:
            listed = "its values are {}..{}".format(*known.ends)
        if known.ends and isinstance(value, str) and "-" in value:
            listed = f"to subtract, write {' - '.join(value.rsplit('-', 1))}"
        hint = did_you_mean(printer.term(value), map(printer.term, known.values), listed)
    related = ((known.span, f"{name} is introduced here"),) if known.span.path else ()
    return Diagnostic("unknown-value", message, literal.span, hint, related=related)


def arity_clash(name: str, arity: int, span: Span, known: int, first: Span) -> Diagnostic:
    def arguments(count: int) -> str:
        return f"{count or 'no'} argument{'s' * (count != 1)}"

    message = f"{printer.name(name)} has {arguments(arity)} here, but {arguments(known)} elsewhere"
    related = ((first, f"here it has {arguments(known)}"),) if first.path else ()
    hint = "one name always takes the same number of arguments"
    return Diagnostic("arity", message, span, hint, related=related)


def action_arities(actions: Iterable[Atom], faults: list[Diagnostic]) -> dict[str, int]:
    first: dict[str, Atom] = {}
    for action in actions:
        known = first.setdefault(action.name, action)
        if len(known.args) != len(action.args):
            faults.append(
                arity_clash(action.name, len(action.args), action.span, len(known.args), known.span)
            )
    return {name: len(action.args) for name, action in first.items()}


def variable_as_value(literal: Literal) -> Diagnostic:
    """The fault in a fact or a conclusion whose value is spelt like a variable."""
    value = str(literal.value)
    hint = (
        f"only conditions and effects read a variable's value\n"
        f"to mean the text, write {printer.quote(value)}"
    )
    message = f"{value} is a variable, but stands here as a value"
    return Diagnostic("variable-as-value", message, literal.span, hint)


def unknown(
    kind: str, name: Constant, span: Span, known: Collection[Constant], otherwise: str = ""
) -> Diagnostic:
    """The fault for a variable, action or object that is not among the `known` ones."""
    names = sorted(map(printer.term, known))
    if not otherwise and names:
        otherwise = f"the {kind}s are " + ", ".join(names[:12] + ["..."] * (len(names) > 12))
    hint = did_you_mean(printer.term(name), names, otherwise)
    return Diagnostic(f"unknown-{kind}", f"there is no {kind} {printer.term(name)}", span, hint)


def contradiction_hint(signature: Signature) -> str:
    """What to do about certain rules that disagree on a variable."""
    hint = "give one a probability below 1, and its exception the conditions of both"
    if signature.yes_no or not signature.values:
        return hint
    atom = Atom(signature.name, (*[BLANK] * signature.arity, signature.values[0]))
    typed = ", with a type in their place: forall x: Customer. -> ..." * bool(signature.arity)
    return (
        f"{hint};\nor if one is a default, drop its conditions{typed}"
        f"\nor if several values may hold at once, make each a yes/no variable: {atom}"
    )
