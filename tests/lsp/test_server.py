"""The language server, through a real client. `|` in a text marks the cursor."""

import asyncio
import subprocess
import sys
from collections import defaultdict
from itertools import count

import pytest
import pytest_lsp
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import default_converter
from pygls.workspace import TextDocument

pytestmark = pytest.mark.asyncio(loop_scope="module")


def queueing_client():
    """Keeps every report: `wait_for_notification` misses one that comes before it is called."""
    client = pytest_lsp.LanguageClient(converter_factory=default_converter)
    client.published = defaultdict(asyncio.Queue)

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def keep(params):
        client.published[params.uri].put_nowait(params)

    return client


SERVER = pytest_lsp.ClientServerConfig(
    [sys.executable, "-m", "ruledsl", "lsp"], client_factory=queueing_client
)
numbers = count()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest_lsp.fixture(config=SERVER, scope="module", loop_scope="module")
async def client(lsp_client: pytest_lsp.LanguageClient, root):
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    lsp_client.server = await lsp_client.initialize_session(
        types.InitializeParams(capabilities, root_uri=root.as_uri())
    )
    yield
    await lsp_client.shutdown_session()


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder

    async def open(self, text, name="main.rules"):
        above, _, below = text.partition("|")
        self.text, self.uri = above + below, (self.folder / name).as_uri()
        self.id = types.TextDocumentIdentifier(self.uri)
        column = len(above.rpartition("\n")[2].encode("utf-16-le")) // 2
        self.at = types.Position(above.count("\n"), column)
        item = types.TextDocumentItem(self.uri, "ruledsl", 0, self.text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.diagnostics()

    async def diagnostics(self, name=None):
        uri = (self.folder / name).as_uri() if name else self.uri
        published = await asyncio.wait_for(self.client.published[uri].get(), 60)
        return list(published.diagnostics)

    async def type(self, text):
        lines = self.text.split("\n")
        line, at = lines[self.at.line].encode("utf-16-le"), 2 * self.at.character
        lines[self.at.line] = (line[:at] + text.encode("utf-16-le") + line[at:]).decode("utf-16-le")
        self.text = "\n".join(lines)
        change = types.TextDocumentContentChangeWholeDocument(self.text)
        version = types.VersionedTextDocumentIdentifier(1, self.uri)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(version, [change]))
        return await self.diagnostics()

    def edited(self, edits, text=None):
        document = TextDocument(self.uri, text or self.text)
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            document.apply_change(types.TextDocumentContentChangePartial(edit.range, edit.new_text))
        return document.source

    async def actions(self, only=None):
        context = types.CodeActionContext([], only)
        params = types.CodeActionParams(self.id, types.Range(self.at, self.at), context)
        found = await self.client.text_document_code_action_async(params)
        return [self.edited(action.edit.changes[self.uri]) for action in found]

    async def completions(self):
        params = types.CompletionParams(self.id, self.at)
        return (await self.client.text_document_completion_async(params)).items

    async def hover(self):
        found = await self.client.text_document_hover_async(types.HoverParams(self.id, self.at))
        return found and found.contents.value

    async def rename(self, name):
        params = types.RenameParams(self.id, self.at, name)
        return (await self.client.text_document_rename_async(params)).changes


@pytest.fixture
def editor(client, root):
    (folder := root / f"case {next(numbers)}").mkdir()
    return Editor(client, folder)


def places(locations):
    return [(one.uri.rpartition("/")[2], one.range.start.line) for one in locations]


async def test_diagnostics_follow_the_typing(editor):
    assert await editor.open('A -> B\r\n"😀" & C| -> D\r\n') == []
    (error,) = await editor.type(" &")
    assert (error.code, error.severity) == ("syntax", types.DiagnosticSeverity.Error)
    editor.at.character += 2
    (warning,) = await editor.type(" C")
    assert (warning.code, str(warning.range)) == ("redundant-condition", "1:11-1:12")
    editor.at = types.Position(0, 0)
    assert [str(found.range) for found in await editor.type("\n\n")] == ["3:11-3:12"]
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(editor.id))
    assert await editor.diagnostics() == []


async def test_an_included_file_is_read_from_the_editor(editor):
    (editor.folder / "part.rules").write_text("P(a1)\n")
    assert await editor.open('\ninclude "part.rules"\nP(b1)\n') == []
    await editor.open("P(a1)|\n", "part.rules")
    await editor.diagnostics("main.rules")
    await editor.type(" &")
    (found,) = await editor.diagnostics("main.rules")
    assert (found.code, found.range.start.line) == ("syntax", 1)
    assert found.related_information[0].location.uri == editor.uri


async def test_the_configuration_is_followed(editor):
    (editor.folder / "ruledsl.toml").write_text('hints = true\nignore = ["self-support"]')
    (found,) = await editor.open("A -0.9-> H\nB -0.1-> H\nC -> C\n")
    assert found.severity == types.DiagnosticSeverity.Hint


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Bird(|x) -> Flies(x)", "forall x. Bird(x) -> Flies(x)"),
        ("forall x. Owns(x, |y) -> Rich(x)", "forall x y. Owns(x, y) -> Rich(x)"),
        ("define R(x) := Owns(x, |y)", "define R(x) := exists y. Owns(x, y)"),
        ("Fever -> A\nFe|vr -> B", "Fever -> A\nFever -> B"),
        ("A\n|-0.5-> B", "A\n    -0.5-> B"),
        ("A -> B\n|A -> B\nC -> D", "A -> B\nC -> D"),
        ("0.1: |Wet\nRain -0.9-> Wet", "-0.1-> Wet\nRain -0.9-> Wet"),
        ("P -> B\nB -0.9-> F\n|P -0.1-> F", "P -> B\nB -0.9-> F\nP & B -0.1-> F"),
    ],
)
async def test_quick_fixes(editor, before, after):
    (found,) = await editor.open(before)
    fixed, ignored = await editor.actions()
    assert fixed == after
    assert f"  # ruledsl: ignore[{found.code}]" in ignored
    assert await editor.open(fixed, "fixed.rules") == []
    assert await editor.open(ignored, "ignored.rules") == []


async def test_fix_all_makes_only_the_safe_fixes(editor):
    await editor.open("A & A -> B\nP(x) -> Q(x)\n")
    assert await editor.actions([types.CodeActionKind.SourceFixAll]) == ["A -> B\nP(x) -> Q(x)\n"]


@pytest.mark.parametrize(
    ("before", "after"),
    [("A,B\n\n\nC", "A & B\n\nC\n"), ("A,B\r\nC", "A & B\r\nC\r\n"), ("A,B ->", "A,B ->")],
)
async def test_formatting(editor, before, after):
    await editor.open(before)
    params = types.DocumentFormattingParams(editor.id, types.FormattingOptions(2, True))
    assert editor.edited(await editor.client.text_document_formatting_async(params)) == after


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("Co|", ["Color", '"cost (USD)"', "combine"]),
        ("for|", ["forall"]),
        ('A & "cos|', ['"cost (USD)"']),
        ("forall x. Color(|", ["x", "box"]),
        ("Color(box) = |", ["red", '"sky blue"']),
        ("Color(box)\n  = s|", ['"sky blue"']),
        ("A -pa|", ["paint"]),
        ("A -> B  # ruledsl: ignore[cross-product, self|", ["self-support"]),
        ("# Co|", []),
    ],
)
async def test_completion(editor, typed, expected):
    await editor.open(
        f'Color(box) = red -paint-> Color(box) = "sky blue"\n"cost (USD)" = 3\n\n{typed}'
    )
    assert [item.label for item in await editor.completions()] == expected


async def test_hover_gives_words_overriders_and_the_present_belief(editor):
    await editor.open(
        "forall x. Bird(x) -0.9-> Fl|ies(x)\nforall x. Bird(x) & Penguin(x) -0.01-> Flies(x)\n"
        "Bird(tweety) & Bird(opus) & Penguin(opus)"
    )
    text = await editor.hover()
    assert "For every x: if Bird(x) is true, then Flies(x) is true with probability 0.9." in text
    assert (
        "**Overridden by**\n\n    forall x. Bird(x) & Penguin(x) -0.01-> Flies(x)  # line 2" in text
    )
    assert "Flies(opus)  [0.01, 0.01]" in text and "Flies(tweety)  [0.9, 0.9]" in text


async def test_hover_on_a_cause_says_that_it_adds_to_the_others(editor):
    await editor.open("combine C: causes\n-0.1-> C\nA |-0.8-> C\nA")
    text = await editor.hover()
    assert "other causes add to it" in text
    assert "Overrides" not in text


async def test_hover_on_an_action_rule_keeps_users_text_as_text(editor):
    await editor.open('-go,0.5-> B\n"<b>[x](y)"[-2] |-go-> B\nA ->')
    text = await editor.hover()
    assert r'If "\<b\>\[x\](y)" was true 2 steps ago, then after the action go, B becomes' in text
    assert "**Overrides**\n\n    -go,0.5-> B  # line 1" in text


async def test_a_loaded_table_is_never_shown(editor):
    (editor.folder / "people.csv").write_text("who\nhunter2\n")
    await editor.open('load P from "people.csv"\nP(ann)\nforall x. P(x) -0.9-> Q(|x)')
    text = await editor.hover()
    assert "Q(ann)" in text and "hunter2" not in text
    assert [item.label for item in await editor.completions()] == ["x", "ann"]


async def test_definition_and_references_cross_files(editor):
    (editor.folder / "part.rules").write_text("# Wet\nRain -> Wet\nRain = Wet2\n")
    (editor.folder / "user.rules").write_text('include "main.rules"\n"Wet" -> Sad\n-Wet-> Rain\n')
    (editor.folder / "unrelated.rules").write_text("Wet\n")
    (editor.folder / "main.rules").write_text("# as last saved\n")
    await editor.open('include "part.rules"\nW|et -> Slip')
    client = editor.client
    found = await client.text_document_definition_async(
        types.DefinitionParams(editor.id, editor.at)
    )
    assert places(found) == [("part.rules", 1)]
    params = types.ReferenceParams(types.ReferenceContext(True), editor.id, editor.at)
    found = await client.text_document_references_async(params)
    assert sorted(places(found)) == [("main.rules", 1), ("part.rules", 1), ("user.rules", 1)]
    assert len(await editor.rename("Damp")) == 3
    top = types.DefinitionParams(editor.id, types.Position(0, 12))
    assert places(await client.text_document_definition_async(top)) == [("part.rules", 0)]


@pytest.mark.parametrize(
    ("before", "name", "after"),
    [
        ("forall x. P(|x) -> x(x)\nP(x)", "y", "forall y. P(y) -> x(y)\nP(x)"),
        ('|A -> B  # A\n"A" -A-> C', "fee (USD)", '"fee (USD)" -> B  # A\n"fee (USD)" -A-> C'),
        ("|A -> B", "load", '"load" -> B'),
        ('|S = 1\nB != S -> C\nB = "S"', "T", 'T = 1\nB != T -> C\nB = "S"'),
        ("Home = |rome\nCity(rome)", "oslo", "Home = oslo\nCity(oslo)"),
        ("define h := the x. H(x)\n-a-> B(|h)", "it", "define it := the x. H(x)\n-a-> B(it)"),
    ],
)
async def test_rename(editor, before, name, after):
    await editor.open(before)
    assert editor.edited((await editor.rename(name))[editor.uri]) == after


@pytest.mark.parametrize(
    ("text", "name", "reason"),
    [
        ("|A -> B", "B", "already in use"),
        ("forall x. R(x, |box) -> B", "x", "read differently"),
        ("forall x. R(|x, box) -> B", "box", "read differently"),
        ("C = |red", "true", "meaning of their own"),
    ],
)
async def test_a_rename_that_would_change_the_meaning_is_refused(editor, text, name, reason):
    await editor.open(text)
    with pytest.raises(JsonRpcException, match=reason):
        await editor.rename(name)


async def test_highlighting(editor):
    await editor.open('# a\n"😀"(b)\n  -go-> C')
    params = types.SemanticTokensParams(editor.id)
    data = (await editor.client.text_document_semantic_tokens_full_async(params)).data
    assert [tuple(data[at : at + 4]) for at in range(0, len(data), 5)] == [
        *[(0, 0, 3, 9), (1, 0, 4, 1), (0, 5, 1, 4)],
        *[(1, 2, 1, 8), (0, 1, 2, 3), (0, 2, 2, 8), (0, 3, 1, 1)],
    ]
    top = types.SemanticTokensRangeParams(editor.id, types.Range(*[types.Position(0, 0)] * 2))
    assert (await editor.client.text_document_semantic_tokens_range_async(top)).data == data[:5]


async def test_the_server_ends_quietly_with_its_input():
    done = subprocess.run(SERVER.server_command, input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


async def test_what_is_remembered_of_a_rule_does_not_outlast_an_edit(editor):
    (found,) = await editor.open("forall x y. P(x, x) & Q(y, y) | -0.5-> R(x)\n")
    assert found.code == "cross-product"
    assert await editor.type("& S(x, y)") == []


@pytest.mark.parametrize("mark", ["\f", "\u2028"])
async def test_only_a_line_feed_ends_a_line(editor, mark):
    assert (
        editor.client.server.capabilities.text_document_sync.change
        == types.TextDocumentSyncKind.Full
    )
    await editor.open(f"# one{mark}two\nA|\n")
    await editor.type(",B")
    params = types.DocumentFormattingParams(editor.id, types.FormattingOptions(2, True))
    (edit,) = await editor.client.text_document_formatting_async(params)
    assert (str(edit.range), edit.new_text) == ("0:0-2:0", f"# one{mark}two\nA & B\n")


async def test_tables_are_read_as_the_configuration_says(editor):
    (editor.folder / "t.csv").write_text("id;Pay\nann;1.200\n")
    [fault] = await editor.open('load Person from "t.csv" by id')
    assert "ruledsl.toml" in fault.message
    (editor.folder / "ruledsl.toml").write_text('decimal = "comma"')
    assert await editor.open('load Person from "t.csv" by id', "other.rules") == []
