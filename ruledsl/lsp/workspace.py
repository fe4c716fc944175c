"""The files that are open in the editor, and their incremental analyses."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from attrs import evolve

from ruledsl.api.knowledge import KnowledgeBase
from ruledsl.api.lint import RedactingDisk, lint_document, load_config
from ruledsl.data.table import Table
from ruledsl.diagnostics import Block, RuleError
from ruledsl.files.config import Config, configured
from ruledsl.files.rules import is_rule_file, read_text, rule_files
from ruledsl.limits import Limits
from ruledsl.lint.context import LintContext, StatementCache
from ruledsl.lint.runner import Problem
from ruledsl.syntax.lexer import blocks
from ruledsl.syntax.parser import Document, parse
from ruledsl.syntax.tree import Include, Load

if TYPE_CHECKING:
    from ruledsl.belief.results.beliefs import Beliefs

MOST_WORK = 200_000


class Analysis:
    """The program and the diagnostics of one version of an open file."""

    def __init__(self, document: Document, readers: RedactingDisk, cache: StatementCache) -> None:
        self.document = document
        try:
            self.config, unusable = load_config(document.path), []
        except RuleError as error:
            self.config, unusable = Config(), list(map(Problem, error.diagnostics))
        self.program, problems = lint_document(document, self.config, readers=readers, cache=cache)
        self.problems = [*unusable, *problems]

    @cached_property
    def context(self) -> LintContext:
        return LintContext(self.program, self.document.path, (p.diagnostic for p in self.problems))

    @cached_property
    def beliefs(self) -> Callable[[str], "Beliefs"]:
        """Infers a pattern, under limits that keep the editor responsive. It keeps the last few."""
        limits = evolve(self.program.limits, instances=MOST_WORK, pairs=MOST_WORK)
        kb = KnowledgeBase(evolve(self.program, limits=limits))
        return lru_cache(4)(lambda pattern: kb.infer(query=pattern))

    @property
    def valid(self) -> bool:
        return all(problem.diagnostic.severity != "error" for problem in self.problems)


class Workspace(RedactingDisk):
    """It also reads included files for a program, preferring the editor's text to the disk's."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: dict[str, str] = {}
        self._documents: dict[str, Document] = {}
        self._analyses: dict[str, Analysis] = {}
        self._cache: StatementCache = {}
        self._table = lru_cache(16)(lambda load, reading, *file: RedactingDisk(reading).table(load))

    def change(self, path: str, text: str | None) -> list[str]:
        """Takes a file's new text, or None once it is closed. Gives the open files affected."""
        if text is None:
            self.texts.pop(path, None)
            self._documents.pop(path, None)
        else:
            self.texts[path] = text.replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff")
        identity = self.identity(path)
        others = [p for p in self.texts if p != path and identity in self._include_closure(p)]
        for stale in (path, *others):
            self._analyses.pop(stale, None)
        return [path] * (text is not None) + others

    def invalidate(self) -> None:
        """Drops the analyses, since files on the disk may have changed."""
        self._analyses.clear()

    def analysis(self, path: str) -> Analysis:
        if path not in self._analyses:
            document = self.parse(self.texts[path], path, Limits())
            self._analyses[path] = Analysis(document, self, self._cache)
        return self._analyses[path]

    def parse(self, text: str, path: str, limits: Limits) -> Document:
        """Only the statements that have changed since the file was last seen are parsed."""
        earlier = self._documents.get(path)
        if earlier is None or earlier.text != text:
            self._documents[path] = parse(text, path, limits, earlier)
        return self._documents[path]

    def rules(self, include: Include) -> tuple[str, str]:
        path, text = super().rules(include)
        return path, self.texts.get(self._as_opened(path), text)

    def table(self, load: Load) -> Table:
        folder = os.path.dirname(load.span.path)
        path = os.path.join(folder, load.file)
        stamp = os.path.isfile(path) and os.stat(path).st_mtime_ns
        return self._table(load, configured(self.reading, path), folder, stamp)

    def related_files(self, path: str, folders: list[str]) -> Iterator[tuple[str, str]]:
        """The path and text of each file that is ever in one program with this one."""
        identity = self.identity(path)
        members = {identity: None}
        for root in {path, *self.texts, *(file for file, _ in rule_files(folders))}:
            if identity in (reached := self._include_closure(root)):
                members |= dict.fromkeys(sorted(reached))
        return ((opened, self._text(opened)) for opened in map(self._as_opened, members))

    def _include_closure(self, path: str) -> set[str]:
        """The file and those that it includes, at any depth."""
        reached = {self.identity(path)}
        pending = [path]
        while pending:
            file = pending.pop()
            text = self._text(self._as_opened(file))
            for block in blocks(text, file) if "include" in text else ():
                target = included_by(block)
                if target and self.identity(target) not in reached:
                    reached.add(self.identity(target))
                    pending.append(target)
        return reached

    def _as_opened(self, path: str) -> str:
        identity = self.identity(path)
        return next((other for other in self.texts if self.identity(other) == identity), path)

    def _text(self, path: str) -> str:
        try:
            return self.texts[path] if path in self.texts else read_text(path)
        except RuleError:
            return ""


def included_by(block: Block) -> str | None:
    """The rule file that a statement includes, if it does."""
    for statement in parse(block.text).statements if block.text.startswith("include") else ():
        if isinstance(statement, Include):
            path = os.path.join(os.path.dirname(block.path), statement.path)
            return path if is_rule_file(path) else None
    return None
