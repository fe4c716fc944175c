"""Editing a knowledge base: its text as a list of statements and comments, and their program."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from attrs import evolve, frozen

from ruledsl.api.arguments import refusal
from ruledsl.belief.options import ADDED, GIVEN, LEARNED, SET
from ruledsl.data.options import ReadOptions
from ruledsl.data.table import Table
from ruledsl.diagnostics import NOWHERE, Diagnostic, RuleError, nearest, plural
from ruledsl.files.rules import Disk, seen_from
from ruledsl.limits import Limits
from ruledsl.program import facts
from ruledsl.program.build import build, with_facts
from ruledsl.program.model import Program
from ruledsl.syntax.edits import removal
from ruledsl.syntax.parser import parse, parse_interned
from ruledsl.syntax.tree import (
    ActionRule,
    Atom,
    BeliefStatement,
    Definition,
    Fact,
    Include,
    Item,
    Load,
    Statement,
    Var,
    VarDeclaration,
)

_NUMBERS = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


class DraftEntry(NamedTuple):
    """Whole lines of text: one statement, or a comment or blank line."""

    text: str
    statement: Statement | None
    source: str
    """The file or notebook cell that it came from."""


def parse_entries(
    text: str, path: str, line: int = 1, limits: Limits | None = None, source: str | None = None
) -> list[DraftEntry]:
    """The entries of a text that starts at `line` of `path`."""
    document = parse_interned(text, path, limits)
    lines, source = text.removesuffix("\n").split("\n"), source or path
    entries, done = [], 0
    for block, statement, _ in document.parsed:
        entries += [
            DraftEntry(f"{other}\n", None, source) for other in lines[done : block.line - 1]
        ]
        entries.append(DraftEntry(block.text + "\n", statement, source))
        done = block.line + block.text.count("\n")
        block.line += line - 1
    if document.diagnostics:
        raise RuleError(*document.diagnostics)
    return entries + [DraftEntry(f"{other}\n", None, source) for other in lines[done:] if text]


def parse_statement(text: str) -> Statement:
    statements = statements_in(parse_entries(text, "<statement>"))
    if len(statements) != 1:
        raise refusal("expected one statement")
    return statements[0]


def statements_in(entries: Iterable[DraftEntry]) -> list[Statement]:
    return [entry.statement for entry in entries if entry.statement]


def facts_in(entries: Iterable[DraftEntry]) -> list[Fact]:
    return [entry.statement for entry in entries if isinstance(entry.statement, Fact)]


def structure(statement: Statement | None) -> Hashable:
    """A key that is equal for rules that differ only in their probabilities."""
    if isinstance(statement, BeliefStatement):
        return statement.conditions, statement.conclusions
    if isinstance(statement, ActionRule):
        return statement.conditions, statement.action, tuple(o.effects for o in statement.outcomes)
    return statement


def _concluded(statement: Statement | None) -> str | None:
    return statement.conclusions[0].atom.name if isinstance(statement, BeliefStatement) else None


class CachingDisk(Disk):
    """Reads each table once, however often the rules around it change."""

    def __init__(self, reading: ReadOptions, stand_ins: Mapping[str, Any] | None = None) -> None:
        super().__init__(reading, stand_ins)
        self._tables: dict[tuple[str, Load], Table] = {}

    def with_reading(self, reading: ReadOptions) -> CachingDisk:
        """Readers that keep the tables read so far, and read others by these options."""
        readers = CachingDisk(reading, self.stand_ins)
        readers._tables = dict(self._tables)
        return readers

    def table(self, load: Load) -> Table:
        key = load.span.path, load
        if key not in self._tables:
            self._tables[key] = super().table(load)
        return self._tables[key]


@frozen(eq=False, slots=False)
class Draft:
    """Each edit returns a new draft, or raises if the result would not load."""

    entries: tuple[DraftEntry, ...]
    files: tuple[str, ...]
    program: Program
    readers: CachingDisk

    @classmethod
    def of(cls, program: Program, source: str | None, path: str) -> Draft:
        """The draft of a program that is already built, from its text if there is one."""
        if source is not None:
            entries = parse_entries(source, path, limits=program.limits)
        else:
            entries = [DraftEntry(f"{s}\n", s, s.span.path) for s in program.statements]
        sources = dict.fromkeys([path, *(entry.source for entry in entries)])
        files = tuple(file for file in sources if file not in (GIVEN, SET, ADDED))
        return cls(tuple(entries), files, program, CachingDisk(program.reading, program.stand_ins))

    @classmethod
    def empty(
        cls, limits: Limits | None, reading: ReadOptions, stand_ins: Mapping[str, Any] | None
    ) -> Draft:
        readers = CachingDisk(reading, stand_ins)
        return cls((), (), build((), readers, limits), readers)

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        """As written: includes are not expanded. Users number these from 1."""
        return tuple(statements_in(self.entries))

    @cached_property
    def included(self) -> tuple[Statement, ...]:
        paths = {statement.span.path for statement in self.statements}
        return tuple(s for s in self.program.statements if s.span.path not in paths)

    def text(self, folder: str | None = None) -> str:
        """As one file. With a `folder`, the paths in it are made relative to that folder."""
        if folder is None:
            return "".join(entry.text for entry in self.entries)
        return "".join(_relative_to(folder, entry) for entry in self.entries)

    def parse(self, texts: Iterable[str]) -> list[DraftEntry]:
        """Entries to add. Their line numbers follow those added before, after a blank line."""
        blocks = (s.span.block for s in self.statements if s.span.path == ADDED)
        line = max((block.line + block.text.count("\n") + 2 for block in blocks), default=1)
        return parse_entries("\n".join(texts), ADDED, line, self.program.limits)

    def alike(self, statement: Statement) -> Iterator[tuple[int, Statement]]:
        """The statements that differ from this one at most in probability, with their numbers."""
        name, key = _concluded(statement), structure(statement)
        numbered = enumerate(self.statements, 1)
        return ((n, s) for n, s in numbered if _concluded(s) == name and structure(s) == key)

    def numbers_in(self, text: str) -> list[int]:
        """The statement numbers in a text such as `3 5-7`; none if it is any other text."""
        ranges = [_NUMBERS.fullmatch(word) for word in text.replace(",", " ").split()]
        numbers: list[int] = []
        for match in filter(None, ranges if all(ranges) else ()):
            first, last = int(match[1]), int(match[2] or match[1])
            if not 1 <= first <= last <= len(self.statements):
                hint = f":list shows {plural(len(self.statements), 'statement')}"
                raise refusal(f"there is no statement {match[0]}", hint)
            numbers += range(first, last + 1)
        return numbers

    def find(self, text: str) -> list[int] | Fact:
        """The numbers of the statements that a text gives, whole or by number.

        A fact that is not here as written, but is on a variable that has facts, is returned itself.
        """
        if numbers := self.numbers_in(text):
            return numbers
        wanted = parse_statement(text)
        if numbers := [n for n, statement in enumerate(self.statements, 1) if statement == wanted]:
            return numbers
        if isinstance(wanted, Fact):
            stated = (atom for fact in facts_in(self.entries) for atom in facts.variables_of(fact))
            if not set(facts.variables_of(wanted)).isdisjoint(stated):
                return wanted
        raise self._not_found(wanted)

    def _not_found(self, wanted: Statement) -> RuleError:
        for statement in self.program.statements:
            if statement == wanted:
                path = statement.span.path
                hint = f"change it with :edit {path}"
                return refusal(f"that is in the included file {path}", hint)
        alike = (str(statement) for _, statement in self.alike(wanted))
        near = next(alike, None) or nearest(str(wanted), map(str, self.statements[-500:]))
        hint = f"did you mean {near}?" if near else "see :list"
        return refusal("there is no such statement", hint)

    def with_entries(self, entries: Iterable[DraftEntry]) -> Draft:
        """The draft of these entries, with its program built afresh."""
        entries = tuple(entries)
        written: list[Statement] = []
        given: list[Fact] = []
        for _, statement, source in entries:
            # As with --given, an added fact prevails over included files and loaded tables.
            if isinstance(statement, Fact) and source not in self.files:
                given.append(statement)
            elif statement:
                written.append(statement)
        program = build(written, self.readers, self.program.limits)
        return evolve(self, entries=entries, program=with_facts(program, given))

    def add(self, new: Sequence[DraftEntry]) -> Draft:
        """With these entries at the end. Nothing is doubled, and facts replace earlier ones."""
        if new and new[0].text.startswith("-") and facts_in(self.entries[-1:]):
            # Right under a fact, a base rate would look like the second line of a rule.
            new = [DraftEntry("\n", None, new[0].source), *new]
        entries = _concatenate(self.entries, new, in_turn=True)
        if all(map(_is_ground_fact, statements_in(new))):  # the rules need not be built again
            return evolve(self, entries=entries, program=with_facts(self.program, facts_in(new)))
        return self.with_entries(entries)

    def add_file(self, path: str, text: str) -> Draft:
        """As `add`, except that the file's statements do not replace each other."""
        new = parse_entries(text, path, limits=self.program.limits)
        entries = _concatenate(self.entries, new, in_turn=False)
        return evolve(self, files=(*self.files, path)).with_entries(entries)

    def supersede(self, new: Sequence[DraftEntry], source: str) -> Draft:
        """As `add`, and a rule replaces one from `source` that differs only in probability."""
        keys = {structure(entry.statement) or entry.text for entry in new}
        old = [
            entry
            for entry in self.entries
            if entry.source != source or (structure(entry.statement) or entry.text) not in keys
        ]
        return self.with_entries(_concatenate(old, new, in_turn=True))

    def add_learned(self, text: str, replace: bool) -> Draft:
        """With a learned file's statements; with `replace`, in place of all rules of their kind."""
        new = parse_entries(text, LEARNED, limits=self.program.limits)
        draft = self
        if replace:
            kinds = tuple(
                kind
                for kind in (BeliefStatement, ActionRule)
                if any(isinstance(s, kind) for s in statements_in(new))
            )
            outdated = [
                number
                for number, s in enumerate(self.statements, 1)
                if isinstance(s, kinds)
                or (s.span.path == LEARNED and isinstance(s, Item | Definition))
            ]
            draft = self.replace(outdated, ())
        entries = [entry for entry in new if not _narrows_values(entry.statement, draft.program)]
        return draft.supersede(entries, LEARNED)

    def replace(self, old: Collection[int] | Fact, new: Sequence[DraftEntry]) -> Draft:
        """With `new` where the first of `old` was, and the rest of `old` gone. Comments stay.

        `old` is what `find` returns. A fact stands for all that is said of its variables.
        """
        if isinstance(old, Fact):
            later = dict.fromkeys(facts.variables_of(old), old)
            entries, place = [_displace(entry, later) for entry in self.entries], len(self.entries)
        else:
            numbers, chosen = count(1), set(old)
            gone = [bool(entry.statement and next(numbers) in chosen) for entry in self.entries]
            entries = [
                _rewrite(e, None) if g else e for e, g in zip(self.entries, gone, strict=True)
            ]
            place = gone.index(True) + 1 if chosen else len(entries)
        later = {atom: fact for fact in facts_in(new) for atom in _ground_atoms(fact)}
        after = [_displace(entry, later) for entry in entries[place:]]
        repeated = set(statements_in(after)) if new else set()
        new = [entry for entry in new if entry.statement not in repeated]
        return self.with_entries((*_concatenate(entries[:place], new, in_turn=True), *after))

    def with_probabilities(self, text: str) -> Draft:
        """With the probabilities in `text`, which is this draft's text after fitting."""
        fitted = (entry for entry in parse_entries(text, "") if entry.statement)
        entries = tuple(_refit(e, next(fitted)) if e.statement else e for e in self.entries)
        return self if entries == self.entries else self.with_entries(entries)

    def relocate(self, warnings: Iterable[Diagnostic], text: str, path: str) -> list[Diagnostic]:
        """Moves warnings about this draft's `text`, read as `path`, to the original statements."""
        copies = parse(text, path, self.program.limits).statements
        spans = {copy.span.line: s.span for copy, s in zip(copies, self.statements, strict=True)}
        return [
            evolve(w, span=spans.get(w.span.line, NOWHERE)) if w.span.path == path else w
            for w in warnings
        ]


def _concatenate(
    old: Sequence[DraftEntry], new: Sequence[DraftEntry], in_turn: bool
) -> tuple[DraftEntry, ...]:
    """Old entries, less the facts that new ones replace; then new ones, less repeats of old ones.

    With `in_turn`, each new entry counts as old for those after it.
    """
    if not all(map(_is_ground_fact, statements_in(new))):
        names = {_concluded(entry.statement) for entry in new}  # hashing every rule is slow
        seen = {entry.statement for entry in old if _concluded(entry.statement) in names}
        fresh = []
        for entry in new:
            statement = entry.statement
            if not statement or _is_ground_fact(statement) or statement not in seen:
                fresh.append(entry)
                if in_turn:
                    seen.add(statement)
        new = fresh
    later: dict[Atom, Fact] = {}
    newer = []
    for entry in reversed(new):
        newer.append(_displace(entry, later) if in_turn else entry)
        if isinstance(entry.statement, Fact):
            later |= dict.fromkeys(_ground_atoms(entry.statement), entry.statement)
    older = [_displace(entry, later) for entry in old] if later else old
    return tuple([entry for entry in (*older, *reversed(newer)) if entry.text])


def _ground_atoms(fact: Fact) -> list[Atom]:
    atoms = facts.variables_of(fact)
    return [atom for atom in atoms if not any(isinstance(term, Var) for term in atom.args)]


def _is_ground_fact(statement: Statement) -> bool:
    return isinstance(statement, Fact) and not any(p.variables for p in statement.alternatives)


def _narrows_values(statement: Statement | None, program: Program) -> bool:
    """Whether this is a `var` line that lists only some of the values already declared."""
    if not isinstance(statement, VarDeclaration):
        return False
    known = program.signatures.get(statement.atom.name)
    return known is not None and known.closed and known.value_set > set(statement.values)


def _displace(entry: DraftEntry, later: Mapping[Atom, Fact]) -> DraftEntry:
    """What is left of an entry once later facts have replaced those on their variables."""
    fact = entry.statement
    if not isinstance(fact, Fact):
        return entry
    newer = [later[atom] for atom in facts.variables_of(fact) if atom in later]
    if not newer:
        return entry
    left = facts.replace([fact], newer)[: -len(facts.replace([], newer))]
    return _rewrite(entry, left[0] if left else None)


def _rewrite(entry: DraftEntry, statement: Statement | None) -> DraftEntry:
    """The entry with another statement, or none. Its comments stay."""
    assert entry.statement
    comments = removal(entry.statement).text
    if statement is None:
        return DraftEntry(comments, None, entry.source)
    return _reparse(entry, f"{statement}\n")._replace(text=f"{comments}{statement}\n")


def _refit(old: DraftEntry, new: DraftEntry) -> DraftEntry:
    if new.statement == old.statement or not isinstance(
        old.statement, BeliefStatement | ActionRule
    ):
        return old
    return _reparse(old, new.text)


def _reparse(entry: DraftEntry, text: str) -> DraftEntry:
    """The entry of a new text, with the path and line of an old entry."""
    assert entry.statement
    block = entry.statement.span.block
    return parse_entries(text, block.path, block.line, source=entry.source)[0]


def _relative_to(folder: str, entry: DraftEntry) -> str:
    line = entry.statement
    if isinstance(line, Include | Load) and (moved := seen_from(folder, line)) is not line:
        return f"{removal(line).text}{moved}\n"
    return entry.text
