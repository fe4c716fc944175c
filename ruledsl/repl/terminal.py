"""The interactive prompt, and the only module that uses prompt_toolkit."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, WordCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, has_focus, is_done
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import ConditionalContainer, Float, FloatContainer, Window
from prompt_toolkit.layout.controls import FormattedTextControl
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.styles import Style

from ruledsl.diagnostics import Diagnostic, printable, width
from ruledsl.repl import assist
from ruledsl.repl.files import status
from ruledsl.repl.loop import ANSWER, INPUT, MORE, PROMPT, Script, StandardStreams, run
from ruledsl.repl.session import Reply, Session
from ruledsl.syntax.lexer import KEYWORDS

MOST_COMPLETIONS = 200

_COLOURS = {
    "bold ansiblue": "prompt command",
    "bold ansimagenta": " ".join(sorted(KEYWORDS)),
    "ansicyan": "number date lag option",
    "ansigreen": "string",
    "italic ansiyellow": "variable blank",
    "bold": "arrow dash defined-as",
    "ansibrightblack": "comment",
    "ansired": "unknown glued unspaced fault",
}
_STYLE = Style([(kind, style) for style, kinds in _COLOURS.items() for kind in kinds.split()])


class Terminal(StandardStreams):
    def ask(self, question: str, choices: Sequence[str]) -> str:
        self.show(Reply([question]))
        completer = WordCompleter(list(choices), ignore_case=True, sentence=True)
        return PromptSession[str](ANSWER, completer=completer, reserve_space_for_menu=4).prompt()

    def confirm(self, question: str) -> bool | None:
        try:
            answer = PromptSession[str](f"{printable(question)} [y/N] ").prompt()
        except EOFError:  # a second Ctrl-D, or a terminal that has gone
            return None
        return answer.strip().lower() in ("y", "yes")


def interact(session: Session) -> None:
    session.note("Type a statement to add it, or ? to ask. :help lists the commands.")
    prompt, line = _prompt(session), 1
    while not session.over:
        try:
            text = prompt.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            text = ":quit"
        pasted = Script(text.strip().split("\n"), INPUT, line)
        line += text.strip().count("\n") + 1
        try:
            run(session, pasted.inputs())
        except KeyboardInterrupt:
            session.say("")
            session.note("Interrupted; that changed nothing.")
        except Exception as error:  # whatever went wrong, unsaved work must not go with it
            message = f"{type(error).__name__}: {error}"
            session.console.warn([Diagnostic("internal", message, hint="that changed nothing")])


def _prompt(session: Session) -> PromptSession[str]:
    prompt: PromptSession[str] = PromptSession(
        [("class:prompt", PROMPT)],
        prompt_continuation=[("class:prompt", MORE)],
        multiline=True,
        lexer=_Highlighter(),
        style=_STYLE,
        completer=_Completions(session),
        history=_history(),
        auto_suggest=AutoSuggestFromHistory(),
        key_bindings=_keys(),
        bottom_toolbar=lambda: printable(status(session)),
        enable_open_in_editor=True,
        tempfile_suffix=".rules",
        enable_suspend=True,
        reserve_space_for_menu=6,
    )
    describe = lru_cache(1)(assist.fault_in)

    def live_error() -> str:
        text = prompt.default_buffer.text
        if not (fault := describe(text, session.draft)):
            return ""
        before = fault.span.block.text[: fault.span.start].rpartition("\n")[2]
        margin = " " * (len(PROMPT) + width(before)) if fault.span.path == INPUT else ""
        carets = "^" * max(1, width(fault.span.text.partition("\n")[0]))
        return "\n".join(
            [margin + carets, *map(printable, [fault.message, *fault.hint.splitlines()])]
        )

    under = Window(FormattedTextControl(live_error), style="class:fault", wrap_lines=True)
    shown = Condition(lambda: bool(live_error())) & ~has_completions & ~is_done
    floats = next(c for c in prompt.layout.walk() if isinstance(c, FloatContainer)).floats
    floats.append(Float(ConditionalContainer(under, shown), left=0, right=0, ycursor=True))
    return prompt


def _history() -> History:
    folder = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    path = folder / "ruledsl" / "history"
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        return FileHistory(path)
    return InMemoryHistory()


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=has_focus("DEFAULT_BUFFER"))
    def run_or_new_line(event: KeyPressEvent) -> None:
        if assist.is_finished(event.current_buffer.text):
            event.current_buffer.validate_and_handle()
        else:
            new_line(event)

    @keys.add("escape", "enter", filter=has_focus("DEFAULT_BUFFER"))
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n  ")

    @keys.add("tab", filter=has_focus("DEFAULT_BUFFER") & ~has_completions)
    def complete(event: KeyPressEvent) -> None:
        """Completes at once, since Tab may be pressed before the menu has opened."""
        buffer, request = event.current_buffer, CompleteEvent(completion_requested=True)
        completions = list(buffer.completer.get_completions(buffer.document, request))
        if len(completions) == 1:
            buffer.apply_completion(completions[0])
        else:
            buffer.start_completion(insert_common_part=True)

    return keys


class _Highlighter(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        text, done = document.text, 0
        pieces: StyleAndTextTuples = []
        for kind, start, end in assist.highlights(text):
            style = "class:" + kind.lower().replace("_", "-")
            pieces += [("", text[done:start]), (style, text[start:end])]
            done = end
        return list(split_lines([*pieces, ("", text[done:])])).__getitem__


class _Completions(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        completions = assist.completions(document.text_before_cursor, self._session.kb.program)
        for text, replaced, description in islice(completions, MOST_COMPLETIONS):
            if replaced or event.completion_requested:
                yield Completion(text, -replaced, display_meta=description)
