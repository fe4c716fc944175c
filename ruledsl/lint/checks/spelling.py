"""Typo detection: names at edit distance one, found by symmetric deletion as in SymSpell."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TypeGuard, TypeVar

from ruledsl.diagnostics import Span
from ruledsl.lint.context import LintContext, grouped
from ruledsl.lint.findings import Finding, Fix
from ruledsl.syntax import printer
from ruledsl.syntax.edits import Edit
from ruledsl.syntax.lexer import tokens
from ruledsl.syntax.tree import ActionDeclaration, Atom, Literal, Load, Node, ObjectDeclaration

N = TypeVar("N", bound=Node)

_NO_PUNCTUATION = str.maketrans("", "", "-_ ")
_NO_DIGITS = str.maketrans("", "", "0123456789")
_BLANKS = ("", "?", "blank", "empty", "null", "na", "n/a", "nan")
_MOST_CATEGORIES = 10_000  # more texts are names, many of which are close by chance
SHORTEST = 4  # among shorter words, most near misses are words too


def similar_name(context: LintContext) -> Iterator[Finding]:
    yield from _variables(context)
    yield from _actions(context)
    yield from _values(context)
    if context.has_arguments:
        yield from _objects(context)
    if context.program.tables:
        yield from _cells(context)


def _variables(context: LintContext) -> Iterator[Finding]:
    uses = Counter(context.declared)
    uses.update([one.atom.name for one in chain(context.fact_literals, context.heads)])
    uses.update(context.reads)
    for name, kind in context.program.defined.items():
        if kind == "the":  # it is a term: `held` beside `Held` is no typo
            del uses[name]
    signatures = context.signatures
    found = {
        name: meant
        for name, meant in typos(uses, context.declared).items()
        if signatures[name].arity == signatures[meant].arity
    }
    if found:
        places = {one.atom.name: one.atom.span for one in _last_to_first(context.literals)}
        for name, meant in found.items():
            yield _finding("variable", name, places[name], meant, signatures[meant].span)


def _actions(context: LintContext) -> Iterator[Finding]:
    declared = [atom for line in context.statements_of(ActionDeclaration) for atom in line.actions]
    atoms = [*declared, *context.actions]
    if found := typos(Counter([atom.name for atom in atoms]), {atom.name for atom in declared}):
        first = {atom.name: atom for atom in reversed(atoms)}
        for name, meant in found.items():
            if len(first[name].args) == len(first[meant].args):
                yield _finding("action", name, first[name].span, meant, first[meant].span)


def _values(context: LintContext) -> Iterator[Finding]:
    unlisted = {
        name
        for name, signature in context.signatures.items()
        if not signature.closed and sum(map(_is_word, signature.values)) > 1
    }
    if not unlisted:
        return
    valued = [one for one in context.literals if one.atom.name in unlisted]
    for literals in grouped(valued, lambda one: one.atom.name).values():
        uses = Counter(filter(_is_word, [one.value for one in literals]))
        if found := typos(uses, ()):
            places = {one.value: one.span for one in _last_to_first(literals)}
            for name, meant in found.items():
                yield _finding("value", name, places[name], meant, places[meant])


def _objects(context: LintContext) -> Iterator[Finding]:
    lines = context.statements_of(ObjectDeclaration)
    declared = {name: line.span for line in lines for name in line.objects}
    named = set(filter(_is_word, context.written_objects)) - context.program.unnamed
    if len(named) < 2:
        return
    atoms: list[Atom] = [*(one.atom for one in context.literals), *context.actions]
    terms = chain(declared, [t for atom in atoms for t in atom.args])
    uses = Counter([t for t in terms if type(t) is str and t in named])
    if found := typos(uses, declared.keys() | context.loaded(named)):
        places = declared | {t: atom.span for atom in _last_to_first(atoms) for t in atom.args}
        in_facts = {term for one in context.fact_literals for term in one.atom.args}
        for name, meant in found.items():
            finding = _finding("object", name, places[name], meant, places[meant])
            # Real names are often this close: maria and mario, daniel and daniela.
            yield finding._replace(mild=name in in_facts and _may_be_real_names(name, meant))


def _cells(context: LintContext) -> Iterator[Finding]:
    """Two spellings of a text in the loaded tables that rules read, or in one and in the rules."""
    from ruledsl.data.cells import first_text
    from ruledsl.data.spellings import clusters, difference, in_one_style

    keyed = {line.span for line in context.statements_of(Load) if line.key is not None}
    for table in (table for table in context.program.tables if table.name in context.reads):
        if table.span in keyed and not table.values:  # each id is an object by design
            continue
        written = context.signatures[table.name].values if table.values else context.written_objects
        words = list(dict.fromkeys(filter(_is_word, written)))
        columns = [table.values] if table.values else table.arguments
        cells: list[Any] = [column.values[first_text(column.values) :] for column in columns]
        if in_one_style(words, *cells):
            continue
        texts = list(dict.fromkeys(chain(words, *cells)))
        for first, *_, last in clusters(texts):
            if last >= len(words) and _is_word(texts[last]):
                one, other, name = texts[first], texts[last], printer.name(table.name)
                pair = f"{printer.term(one)} and {printer.term(other)}"
                message = f"in {name}, {pair if context.running else 'two texts'} differ only in"
                hint = "they are different values; if they are one, spell them alike in the table"
                hint += "" if context.running else ". Any command that runs the file quotes them"
                yield Finding(f"{message} {difference(one, other)}", table.span, hint)
                break


def absent_value(context: LintContext) -> Iterator[Finding]:
    """Tests of a loaded column for a text that no cell has, and that is a typo or means a blank."""
    columns = grouped((t for t in context.program.tables if t.values), lambda table: table.name)
    if not columns:
        return
    stated = {(one.atom.name, one.value) for one in chain(context.fact_literals, context.heads)}
    tests = {
        (one.atom.name, one.value): one
        for one in _last_to_first(context.conditions)
        if one.atom.name in columns and one.op in ("=", "!=")
    }
    for name, pairs in grouped(tests.keys() - stated, lambda pair: pair[0]).items():
        words = sorted(value for _, value in pairs if isinstance(value, str))
        if not words or context.signatures[name].closed:
            continue
        cells = {cell for t in columns[name] if t.values for cell in t.values.values}
        texts = [cell for cell in cells if isinstance(cell, str)]
        for word in (word for word in words if word not in cells):
            test = tests[name, word]
            if hint := _absent_hint(test, word, texts, context.running):
                message = f"no cell of {printer.name(name)} is {printer.term(word)}"
                yield Finding(message, test.span, hint)


def _absent_hint(test: Literal, word: str, texts: list[str], may_quote: bool) -> str | None:
    from ruledsl.data.spellings import clusters

    if word.casefold() in _BLANKS:
        hint = f"an empty cell has no value; test for one with {test.atom} != _"
        return hint if test.op == "=" else None
    if len(texts) > _MOST_CATEGORIES:
        return None
    near = next((text for text in sorted(texts) if _is_slip(word, text)), None)
    if near is None or (_is_word(word) and clusters([word, near])):  # `similar-name` has those
        return None
    return f"did you mean {printer.term(near)}?" if may_quote else "a cell is spelt almost so"


def _is_slip(word: str, text: str) -> bool:
    same = _normalised(word) == _normalised(text)
    return _digits(word) == _digits(text) and (same or _is_one_edit(word, text))


def _last_to_first(nodes: Iterable[N]) -> list[N]:
    """By their places in the files, so that a dictionary made of them keeps each first use."""
    return sorted(nodes, key=lambda n: (n.span.path, n.span.block.line, n.span.start), reverse=True)


def _is_word(term: object) -> TypeGuard[str]:
    """Shorter constants are codes, in which case matters: blood group `Aa`, element `Co`."""
    return isinstance(term, str) and len(term) > 2


def _may_be_real_names(name: str, other: str) -> bool:
    if sorted(_normalised(name)) == sorted(_normalised(other)):
        return False
    return len(name) == len(other) or name.startswith(other) or other.startswith(name)


def typos(uses: Mapping[str, int], intended: Container[object]) -> dict[str, str]:
    """Each suspect name, and the one that it probably stands for. Ties favour the earlier."""
    found: dict[str, str] = {}
    names = list(uses)
    plain = _folded(names, _NO_PUNCTUATION)
    if len(set(plain)) < len(plain):
        for spellings in grouped(names, _normalised).values():
            meant = max(spellings, key=lambda name: (name in intended, uses[name]))
            found |= {
                name: meant
                for name in spellings
                if name != meant and name not in intended and _digits(name) == _digits(meant)
            }
    # Numbered names share a stem, and so are compared as one.
    stems = _folded(plain, _NO_DIGITS)
    near = _neighbours({stem for stem in set(stems) if len(stem) >= SHORTEST})
    if not near:
        return found
    close = [(name, stem) for name, stem in zip(names, stems, strict=True) if stem in near]
    known = {(stem, _digits(name)): name for name, stem in reversed(close)}
    for name, stem in reversed(close):
        if uses[name] == 1 and name not in intended and name not in found:
            others = (known.get((other, _digits(name))) for other in near[stem])
            likely = [o for o in others if o and found.get(o) != name and _is_one_edit(name, o)]
            if len(likely) == 1:  # with more, they are a family of codes
                found[name] = likely[0]
    return found


def _folded(names: list[str], removed: Mapping[int, int | None]) -> list[str]:
    """The names case-folded, without the `removed` characters. Joining them first is faster."""
    texts = "\0".join(names).casefold().translate(removed).split("\0")
    return texts if len(texts) == len(names) else [n.casefold().translate(removed) for n in names]


def _normalised(name: str) -> str:
    return name.casefold().translate(_NO_PUNCTUATION)


def _digits(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"(?:^-)?\d+", name))


def _neighbours(stems: Iterable[str]) -> dict[str, set[str]]:
    """The stems that become the same when each loses at most one letter after its first."""
    first_stems: dict[str, str] = {}
    near: dict[str, set[str]] = {}
    for stem in sorted(stems):
        for shorter in [stem[:i] + stem[i + 1 :] for i in range(1, min(len(stem), 60) + 1)]:
            if (first := first_stems.setdefault(shorter, stem)) != stem:
                near.setdefault(stem, set()).add(first)
                near.setdefault(first, set()).add(stem)
    return near


def _is_one_edit(name: str, other: str) -> bool:
    """Whether they differ by one insertion, substitution or transposition in a long enough word."""
    words, other_words = (
        re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", n) for n in (name, other)
    )
    differing = [pair for pair in zip(words, other_words, strict=False) if pair[0] != pair[1]]
    pair = differing[0] if len(words) == len(other_words) and len(differing) == 1 else (name, other)
    short, long = sorted(map(_normalised, pair), key=len)
    at = next((n for n, letter in enumerate(short) if letter != long[n]), len(short))
    if not at or len(long) < SHORTEST:
        return False
    if len(short) < len(long):
        doubled = long[at] == long[at - 1]
        return short[at:] == long[at + 1 :] and (doubled or len(long) > SHORTEST)
    swapped = short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
    return swapped or (short[at + 1 :] == long[at + 1 :] and len(long) > SHORTEST)


def _finding(kind: str, name: str, within: Span, meant: str, there: Span) -> Finding:
    written, right = printer.name(name), printer.name(meant)
    inside = (t for t in tokens(within.block) if within.start <= t.start < within.end)
    spans = [t.span for t in inside if t.text in (name, printer.quote(name))]
    span = within if not spans else spans[0 if kind in ("variable", "action") else -1]
    if _normalised(name) == _normalised(meant):
        how = "letter case" if name.casefold() == meant.casefold() else "punctuation"
        message = f"the {kind}s {written} and {right} differ only in {how}"
    else:
        message = f"the {kind} {written} is used only once, and is close to {right}"
    keyword = kind if kind in ("action", "object") else "var"
    hint = f"did you mean {right}? If both are meant, declare them with `{keyword}`"
    fix = Fix(f"Change to {right}", (Edit(span, right),)) if spans else None
    return Finding(message, span, hint, ((there, f"{right} is here"),), fix)
