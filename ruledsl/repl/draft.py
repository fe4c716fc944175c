"""The knowledge base being edited: its text, comments and all, and the program that it makes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from attrs import evolve, frozen

from ruledsl.api.knowledge import KnowledgeBase
from ruledsl.data.table import Table
from ruledsl.files.rules import Disk, seen_from
from ruledsl.limits import Limits
from ruledsl.program import facts
from ruledsl.program.build import build, with_facts
from ruledsl.program.model import Program
from ruledsl.syntax.diagnostics import RuleError
from ruledsl.syntax.edits import removal
from ruledsl.syntax.parser import parse
from ruledsl.syntax.tree import ActionRule, Atom, BeliefRule, Fact, Include, Load, Statement, Var


class Entry(NamedTuple):
    """Whole lines of text: one statement, or the comments between two."""

    text: str
    statement: Statement | None
    source: str
    """The file or notebook cell that it came from."""


def entries_of(
    text: str, path: str, line: int = 1, limits: Limits | None = None, source: str | None = None
) -> list[Entry]:
    """The entries of a text that starts at `line` of `path`."""
    document = parse(text, path, limits)
    lines, source = text.removesuffix("\n").split("\n"), source or path
    found, done = [], 0
    for block, statement, _ in document.parsed:
        found += [Entry(comment + "\n", None, source) for comment in lines[done : block.line - 1]]
        found.append(Entry(block.text + "\n", statement, source))
        done = block.line + block.text.count("\n")
        block.line += line - 1
    if document.diagnostics:
        raise RuleError(*document.diagnostics)
    return found + [Entry(comment + "\n", None, source) for comment in lines[done:] if text]


class Tables(Disk):
    """Reads each table once, however often the rules around it change."""

    def __init__(self) -> None:
        self._read: dict[tuple[str, str], Table] = {}

    def table(self, load: Load) -> Table:
        key = load.span.path, load.path
        if key not in self._read:
            self._read[key] = super().table(load)
        return self._read[key]


@frozen(eq=False, slots=False)
class Draft:
    entries: tuple[Entry, ...]
    files: tuple[str, ...]
    program: Program
    readers: Tables

    @classmethod
    def empty(cls, limits: Limits | None = None) -> Draft:
        readers = Tables()
        return cls((), (), build((), readers, limits), readers)

    @cached_property
    def kb(self) -> KnowledgeBase:
        return KnowledgeBase(self.program, path=self.files[0] if self.files else "")

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        """As written: includes are not expanded."""
        return tuple(entry.statement for entry in self.entries if entry.statement)

    @cached_property
    def included(self) -> tuple[Statement, ...]:
        paths = {statement.span.path for statement in self.statements}
        return tuple(s for s in self.program.statements if s.span.path not in paths)

    def text(self, folder: str | None = None) -> str:
        """As one file. With a `folder`, the files that it names are named from there."""
        if folder is None:
            return "".join(entry.text for entry in self.entries)
        return "".join(_seen_from(folder, entry) for entry in self.entries)

    def adding(self, new: Sequence[Entry], file: str | None = None) -> Draft:
        """With these entries at the end. Nothing is doubled, and facts replace earlier ones."""
        added = [entry.statement for entry in new if entry.statement]
        entries = merged(self.entries, new, in_turn=file is None)
        given = [statement for statement in added if isinstance(statement, Fact)]
        if file is None and len(given) == len(added) and all(map(_is_ground, given)):
            return evolve(self, entries=entries, program=with_facts(self.program, given))
        return evolve(self, files=(*self.files, file) if file else self.files).holding(entries)

    def superseding(self, new: Sequence[Entry], source: str) -> Draft:
        """`adding`, where a rule takes the place of one from `source` with other probabilities."""
        shapes = {but_for_probabilities(entry.statement) or entry.text for entry in new}
        old = [
            entry
            for entry in self.entries
            if entry.source != source
            or (but_for_probabilities(entry.statement) or entry.text) not in shapes
        ]
        return self.holding(merged(old, new, in_turn=True))

    def holding(self, entries: Iterable[Entry]) -> Draft:
        """With these entries in place of its own."""
        entries = tuple(entries)
        written: list[Statement] = []
        given: list[Fact] = []
        for _, statement, source in entries:
            # As with --given, a typed fact prevails over included files and loaded tables.
            if isinstance(statement, Fact) and source not in self.files:
                given.append(statement)
            elif statement:
                written.append(statement)
        program = build(written, self.readers, self.program.limits)
        return evolve(self, entries=entries, program=with_facts(program, given))

    def without(self, unwanted: Callable[[Statement], bool]) -> Draft:
        return self.holding(
            _reduced(entry, None) if entry.statement and unwanted(entry.statement) else entry
            for entry in self.entries
        )

    def without_facts_on(self, fact: Fact) -> Draft:
        """With nothing said of the variables that `fact` speaks of."""
        later = dict.fromkeys(facts.variables_of(fact), fact)
        return self.holding(_yielding(entry, later) for entry in self.entries)


def merged(old: Sequence[Entry], new: Sequence[Entry], in_turn: bool) -> tuple[Entry, ...]:
    """Old entries, then new ones. `in_turn`, new ones also replace and repeat each other."""
    if not all(_is_ground(entry.statement) for entry in new if entry.statement):
        seen = {entry.statement for entry in old}
        fresh = []
        for entry in new:
            if not entry.statement or _is_ground(entry.statement) or entry.statement not in seen:
                fresh.append(entry)
                seen.update([entry.statement] * in_turn)
        new = fresh
    later: dict[Atom, Fact] = {}
    kept = []
    for entry in reversed(new):
        kept.append(_yielding(entry, later) if in_turn else entry)
        if isinstance(entry.statement, Fact):
            later |= dict.fromkeys(_ground_atoms(entry.statement), entry.statement)
    older = (_yielding(entry, later) for entry in old)
    return tuple(entry for entry in (*older, *reversed(kept)) if entry.text)


def but_for_probabilities(statement: Statement | None) -> Hashable:
    """Equal for rules that differ in nothing else."""
    if isinstance(statement, BeliefRule):
        return statement.conditions, statement.conclusion
    if isinstance(statement, ActionRule):
        return statement.conditions, statement.action, tuple(o.effects for o in statement.outcomes)
    return statement


def _ground_atoms(fact: Fact) -> list[Atom]:
    atoms = facts.variables_of(fact)
    return [atom for atom in atoms if not any(isinstance(term, Var) for term in atom.args)]


def _is_ground(statement: Statement) -> bool:
    """Whether it is a fact with no unnamed objects."""
    return isinstance(statement, Fact) and not any(p.variables for p in statement.alternatives)


def _yielding(entry: Entry, later: Mapping[Atom, Fact]) -> Entry:
    """What is left of an entry once later facts have taken over their variables."""
    fact = entry.statement
    if not isinstance(fact, Fact):
        return entry
    takers = [later[atom] for atom in facts.variables_of(fact) if atom in later]
    if not takers:
        return entry
    left = facts.replace([fact], takers)[: -len(facts.replace([], takers))]
    return _reduced(entry, left[0] if left else None)


def _reduced(entry: Entry, statement: Statement | None) -> Entry:
    """The entry with a lesser statement, or none. Its comments stay."""
    assert entry.statement
    comments = removal(entry.statement).text
    if statement is None:
        return Entry(comments, None, entry.source)
    block = entry.statement.span.block
    return entries_of(f"{statement}\n", block.path, block.line, source=entry.source)[0]._replace(
        text=f"{comments}{statement}\n"
    )


def _seen_from(folder: str, entry: Entry) -> str:
    line = entry.statement
    if isinstance(line, Include | Load) and (moved := seen_from(folder, line)) is not line:
        return f"{removal(line).text}{moved}\n"
    return entry.text
