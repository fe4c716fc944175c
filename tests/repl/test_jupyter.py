import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import ruledsl
from ruledsl.display import html
from ruledsl.display.parts import Reason
from ruledsl.display.result import Explanation


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance()
    shell.display_formatter.active_types = ["text/plain", "text/html"]
    shell.run_cell("%load_ext ruledsl").raise_error()
    yield shell
    InteractiveShell.clear_instance()


def cell(shell, text, cell_id=None):
    with capture_output() as captured:
        shell.run_cell(f"%%rules{text}", cell_id=cell_id)
    return captured


@pytest.mark.parametrize("ids", [("one", "two"), (None, None)])
def test_running_a_cell_again_doubles_nothing(shell, ids):
    for chance in 0.5, 0.5, 0.7:
        cell(shell, f"\n# lamps\n-flip,{chance}-> Lit\n", ids[0])
        shown = cell(shell, "\nexists x. Lamp(x)\n:do flip\n", ids[1])
    kb = shell.user_ns["kb"]
    assert kb.to_text() == "# lamps\n-flip,0.7-> Lit\nexists x. Lamp(x)\n"
    assert kb.predict(do="flip").marginals["Lit"] == 0.7
    assert "0.7</td>" in shown.outputs[0].data["text/html"]


def test_an_edited_cell_replaces_what_it_said(shell):
    cell(shell, " mine\nA -> B\nA", "one")
    cell(shell, " mine\nB -> C", "two")
    cell(shell, " mine\nZ -> B\nZ", "one")
    assert shell.user_ns["mine"].to_text() == "B -> C\nZ -> B\nZ\n"
    assert "kb" not in shell.user_ns


def test_a_faulty_cell_changes_nothing(shell):
    cell(shell, "\nA -> B", "one")
    assert "<cell>:4:" in cell(shell, "\nC -> D\n:list\nA(", "one").stderr
    cell(shell, "\nA", "two")
    assert shell.user_ns["kb"].to_text() == "A -> B\nA\n"


def test_users_text_is_escaped():
    kb = ruledsl.parse('"<script>" -0.9-> "<b>x</b>"  # <img src=x>\n"<script>"\n', "<i>.rules")
    for result in kb, kb.infer(), kb.explain('"<b>x</b>"'):
        page = result._repr_html_()
        assert "&lt;b&gt;x" in page
        assert not any(tag in page for tag in ("<script", "<b>", "<img", "<i>"))


def test_a_huge_result_is_cut_short_and_says_so():
    deep = Reason("leaf")
    for _ in range(5000):
        deep = Reason("claim", children=(deep,))
    page = Explanation((deep,))._repr_html_()
    assert page.count("<details") == page.count("</details>") == html.MOST
    assert "4,501 more reasons" in page


def test_results_as_data_frames():
    kb = ruledsl.parse("A -0.9-> B\n0.5: A\n-go,0.25-> C\n")
    beliefs = kb.infer().to_frame()[["proposition", "lower", "upper"]]
    assert beliefs.to_numpy().tolist() == [["B", 0.45, 0.95]]
    assert kb.predict(do="go").to_frame().set_index("proposition")["probability"]["C"] == 0.25
    assert {1, 2} <= set(kb.explain("B").to_frame()["line"].dropna())


def test_a_cell_adds_to_a_base_that_python_made(shell, birds):
    for made, first in [(ruledsl.parse("A -> B"), "A -> B"), (ruledsl.load(birds), "# Birds fly.")]:
        shell.user_ns["kb"] = made
        for _ in range(2):
            cell(shell, "\nC -> D", "one")
        lines = shell.user_ns["kb"].to_text().splitlines()
        assert (lines[0], lines.count("C -> D")) == (first, 1)
    shell.user_ns["kb"] = 7
    assert "no knowledge base" in cell(shell, "\nA").stderr
    assert shell.user_ns["kb"] == 7
