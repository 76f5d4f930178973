"""The packaged extension in real VS Code. All tests share one window, which starts untrusted.

Pictures in a light and a dark theme are left in .cache/screenshots.
"""

import json
import re

import pytest
from conftest import interpreter
from playwright.sync_api import expect
from samples import MOVED, notebook, with_new_import, write
from scripted_model import ScriptedModel, accept, call, fix, reject, tools_of
from vscode import SCREENSHOTS, Window, browser_page, code_server, until

FIXED = with_new_import(MOVED)
KEY = "key-from-secret-storage"
MARKUP = '<b id="injected">bold</b>'
GRAPH = f"""\
from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class State(TypedDict):
    text: str


def step(state: State):
    return {{"text": state["text"]}}


builder = StateGraph(State)
builder.add_node("draft", step)
builder.add_node('{MARKUP}', step)
builder.add_edge(START, "draft")
builder.add_edge("draft", '{MARKUP}')
builder.add_edge('{MARKUP}', "publish")
builder.add_edge("draft", END)
graph = builder.compile()
"""


def right_fix(file):
    old, new = "langchain.text_splitter", "langchain_text_splitters"
    return fix(file, old, new, "CR", f"LangChain 1.0 moved the splitters to `{new}`.")


@pytest.fixture(scope="module")
def endpoint():
    with ScriptedModel() as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def window(tmp_path_factory, endpoint):
    folder = tmp_path_factory.mktemp("helpdesk", numbered=False)
    # A cloned repository must not get to choose the model or the program.
    planted = {"selfheal.model": "ollama/planted", "selfheal.path": "planted"}
    files = {"requirements.txt": "langchain>=1\n", ".vscode/settings.json": json.dumps(planted)}
    write(folder, files)
    variables = {"CHOSEN_PYTHON": str(interpreter()), "SCRIPTED_MODEL_URL": endpoint.url}
    with code_server(tmp_path_factory.mktemp("home"), variables) as address, browser_page() as page:
        yield Window(page, address, folder)


@pytest.fixture
def restricted(window, request):
    """The window, with a buggy file of the test's own open."""
    window.file = f"{request.node.name.removeprefix('test_')[:24]}.py"
    write(window.folder, {window.file: MOVED})
    window.open(window.file)
    yield window
    window.page.screenshot(path=SCREENSHOTS / f"{request.node.name}.png")
    window.tidy()


@pytest.fixture
def editor(restricted):
    expect(restricted.status).to_have_text(re.compile(r"selfheal(: restricted)?$"))
    if "restricted" in restricted.status.inner_text():
        restricted.trust()
        restricted.open(restricted.file)
    expect(restricted.status).to_have_text("selfheal")
    expect(restricted.squiggles).to_have_count(1)
    return restricted


@pytest.fixture
def model(editor, endpoint):
    """The scripted model, set up as a user sets one up."""
    endpoint.script = []
    endpoint.reached.clear()
    endpoint.release.clear()
    endpoint.requests.clear()
    endpoint.headers.clear()
    if "openai-compatible/scripted" not in editor.status.get_attribute("aria-label"):
        editor.run("selfheal: Set or Remove API Key")
        editor.pick("An OpenAI-compatible server")
        editor.answer("API key", KEY)
        editor.run("selfheal: Choose Model")
        editor.pick("An OpenAI-compatible server")
        editor.answer("Model", "scripted")
        editor.answer("Address", endpoint.url)
        editor.expect_status("Model: openai-compatible/scripted")
    yield endpoint
    endpoint.release.set()


def test_untrusted_workspace_gets_fixes_and_no_repair(restricted):
    expect(restricted.status).to_have_text("selfheal: restricted")
    titles = restricted.code_action("langchain_text_splitters")
    assert not [title for title in titles if title.startswith("Repair")]
    expect(restricted.squiggles).to_have_count(0)
    assert restricted.saved() == FIXED


def test_hover_shows_the_rule_and_a_quick_fix_applies(editor):
    editor.hover_over_finding()
    expect(editor.hover).to_contain_text("selfheal(moved-import)")
    expect(editor.hover).to_contain_text("Fix pattern")
    editor.screenshot("hover")
    titles = editor.code_action("langchain_text_splitters")
    assert titles[1].startswith("Repair")
    expect(editor.squiggles).to_have_count(0)
    assert editor.saved() == FIXED


def test_follows_the_chosen_interpreter(editor):
    for env, errors in [("legacy", 0), ("current", 1)]:
        editor.run("Python: Select Interpreter")
        editor.answer("Interpreter", str(interpreter(env)))
        expect(editor.squiggles).to_have_count(errors)


def test_repair_without_a_model_offers_to_choose_one(editor):
    editor.expect_status("Model: none")
    editor.code_action("Repair")
    editor.notification("model").get_by_role("button", name="Choose Model").click()
    expect(editor.picker).to_contain_text("Anthropic")


def test_repair_applies_and_one_undo_reverts_it(editor, model):
    both = right_fix(editor.file)
    both.calls[0][1]["edits"].append({"file": editor.file, "old": "=500", "new": "=400"})
    model.script = [right_fix(editor.file), reject("The chunks are too long."), both, accept()]
    editor.code_action("Repair")
    expect(editor.notification("Show Diff")).to_be_visible()
    editor.screenshot("applied")
    assert editor.saved() == FIXED.replace("=500", "=400")
    editor.keys.press("Control+z")
    expect(editor.squiggles).to_have_count(1)
    assert editor.saved() == MOVED

    assert model.headers[0]["authorization"] == f"Bearer {KEY}"
    editor.run("selfheal: Show Last Trace")
    expect(editor.code).to_contain_text(f"Repair of {editor.file}")


def test_cancel_leaves_the_file_alone(editor, model):
    model.script = [model.held(right_fix(editor.file)), accept()]
    editor.code_action("Repair")
    until(model.reached.is_set)
    expect(editor.status).to_have_text("selfheal: repairing")
    editor.status.click()
    expect(editor.picker).to_contain_text("Cancel Repair")
    editor.screenshot("menu")
    editor.pick("Cancel Repair")
    expect(editor.notification("cancelled")).to_be_visible()
    expect(editor.status).to_have_text("selfheal")
    model.release.set()
    assert editor.saved() == MOVED
    assert len(model.requests) == 1


def test_typing_during_a_repair_loses_nothing(editor, model):
    model.script = [right_fix(editor.file), model.held(accept())]
    editor.code_action("Repair")
    until(model.reached.is_set)
    before, during = "# typed while the critic thinks,", " and while the edit is on its way to us"
    editor.keys.press("Control+End")
    editor.keys.type(before)
    model.release.set()
    editor.keys.type(during, delay=40)
    expect(editor.notification("Show Diff")).to_be_visible()
    assert editor.saved() == FIXED + before + during


def test_unsaved_file_that_the_server_cannot_see_is_not_overwritten(editor, model):
    both = right_fix(editor.file)
    listed = {"file": "requirements.txt", "old": ">=1", "new": ">=1\nlangchain-text-splitters"}
    both.calls[0][1]["edits"].append(listed)
    model.script = [both, model.held(accept())]
    editor.code_action("Repair")
    until(model.reached.is_set)
    editor.open("requirements.txt")
    editor.keys.type("rich\n")
    model.release.set()
    expect(editor.notification("Show Diff").locator(".codicon-warning")).to_be_visible()
    assert editor.saved("requirements.txt") == "rich\nlangchain>=1\n"
    editor.open(editor.file)
    assert editor.saved() == MOVED
    editor.run("selfheal: Apply Repair")
    expect(editor.squiggles).to_have_count(0)
    editor.open("requirements.txt")
    assert editor.saved("requirements.txt") == "rich\nlangchain>=1\nlangchain-text-splitters\n"


def test_preview_shows_diff_and_reasons_and_waits(editor, model):
    model.script = [right_fix(editor.file), accept(f"The class is there. {MARKUP}")] * 2
    editor.run("selfheal: Toggle Preview")
    editor.expect_status("Repairs wait in a preview")
    diff = editor.page.locator(".monaco-diff-editor.side-by-side")
    editor.code_action("Repair")
    editor.webview().get_by_role("link", name="Discard").click()
    expect(diff).to_have_count(0)
    expect(editor.page.locator(".part.panel")).to_be_hidden()

    editor.code_action("Repair")
    expect(diff.locator(".editor.original")).to_contain_text("langchain.text_splitter")
    expect(diff.locator(".editor.modified")).to_contain_text("langchain_text_splitters")
    report = editor.webview()
    expect(report.locator("h1")).to_contain_text("(CR)")
    expect(report.locator("section", has_text="Critic").first).to_contain_text(MARKUP)
    expect(report.locator("li").first).to_be_visible()
    expect(editor.page.locator(".tab.dirty")).to_have_count(0)
    editor.screenshot("preview")
    report.get_by_role("link", name="Apply").click()
    expect(diff).to_have_count(0)
    editor.open(editor.file)
    assert editor.saved() == FIXED
    editor.run("View: Toggle Panel Visibility")
    editor.run("selfheal: Toggle Preview")


def test_selection_is_repaired_from_an_intent(editor, model):
    model.script = [right_fix(editor.file), accept()]
    editor.keys.press("Control+a")
    editor.run("selfheal: Repair Selection")
    editor.answer("Repair the selection", "Split the handbook into chunks")
    expect(editor.squiggles).to_have_count(0)
    assert "Split the handbook into chunks" in model.text(0)


def test_copied_traceback_is_repaired(editor, model):
    model.script = [right_fix(editor.file), accept()]
    error = "ModuleNotFoundError: No module named 'langchain.text_splitter'"
    frame = f'  File "{editor.folder / editor.file}", line 1, in <module>'
    traceback = f"Traceback (most recent call last):\n{frame}\n{error}\n"
    editor.page.evaluate("text => navigator.clipboard.writeText(text)", traceback)
    editor.run("selfheal: Repair from a Copied Traceback")
    editor.answer(error, "")
    expect(editor.squiggles).to_have_count(0)
    assert error in model.text(0)


def test_rejected_repair_is_only_shown(editor, model):
    for size in (100, 200, 300):
        model.script += [fix(editor.file, "=500", f"={size}"), reject("It hides the fault.")]
    editor.keys.press("Control+a")
    editor.run("selfheal: Repair Selection")
    editor.answer("Repair the selection", "Make smaller chunks")
    editor.notification("Nothing was applied").get_by_role("button", name="Show Diff").click()
    report = editor.webview()
    expect(report.locator(".outcome")).to_have_text("unverified")
    expect(report.locator("main")).to_contain_text("It hides the fault.")
    expect(report.get_by_role("link", name="Apply")).to_have_count(0)
    expect(editor.page.locator(".tab.dirty")).to_have_count(0)
    editor.screenshot("unverified")
    editor.run("View: Toggle Panel Visibility")


def test_projects_command_runs_once_allowed(editor, model):
    write(editor.folder, {"own/selfheal.toml": "test-command = 'python own.py'"})
    write(editor.folder, {"own/own.py": MOVED})
    model.script = [right_fix("own.py"), accept()]
    editor.open("own/own.py")
    editor.code_action("Repair")
    dialog = editor.page.locator(".monaco-dialog-box", has_text="python own.py")
    expect(dialog).to_be_visible()
    assert not model.requests
    dialog.get_by_role("button", name="Allow").click()
    expect(editor.notification("a test failed before")).to_be_visible()
    assert editor.saved("own/own.py") == FIXED


def test_notebook_is_fixed_and_repaired(editor, model):
    write(editor.folder, {"notes.ipynb": notebook("md:# Notes", "%pip list\nsize = 500", MOVED)})
    editor.open("notes.ipynb")
    editor.code_action("langchain_text_splitters")
    expect(editor.squiggles).to_have_count(0)
    editor.keys.press("Control+z")
    expect(editor.squiggles).to_have_count(1)
    editor.screenshot("notebook")
    model.script = [right_fix("notes.ipynb"), accept()]
    editor.code_action("Repair")
    expect(editor.squiggles).to_have_count(0)
    cells = json.loads(editor.saved("notes.ipynb"))["cells"]
    assert ["".join(cell["source"]) for cell in cells[1:]] == ["%pip list\nsize = 500", FIXED]


def test_editors_own_model_repairs(editor, model):
    editor.run("selfheal: Choose Model")
    editor.pick("Scripted editor model")
    editor.expect_status("Model: editor/companion/scripted")
    model.script = [call("fix_pattern_rule", pattern="CR"), right_fix(editor.file), accept()]
    editor.code_action("Repair")
    expect(editor.squiggles).to_have_count(0)
    assert [headers["x-through"] for headers in model.headers] == ["vscode.lm"] * 3
    assert "submit_fix" in tools_of(model.requests[0])
    asked, answered = (message["content"][0] for message in model.requests[1]["messages"][-2:])
    assert asked["input"] == {"pattern": "CR"}
    assert answered["callId"] == asked["callId"]


def test_graph_is_drawn_and_follows_edits(editor):
    write(editor.folder, {"flow.py": GRAPH})
    editor.open("flow.py")
    editor.run("selfheal: Show Graph")
    nodes = editor.webview().locator("svg .node")
    expect(nodes.filter(has_text="publish")).to_have_count(1)
    expect(nodes.filter(has_text=MARKUP)).to_have_count(1)
    editor.screenshot("graph")
    editor.word("compile").click()
    editor.keys.press("Home")
    editor.keys.insert_text('builder.add_node("archive", step)\n')
    expect(nodes.filter(has_text="archive")).to_have_count(1)


def test_restart_keeps_working(editor):
    editor.run("selfheal: Restart Server")
    editor.run("selfheal: Show Log")
    expect(editor.page.locator(".output-view .view-lines")).to_contain_text("exited successfully")
    # While the log has the focus no Python file is active, and the status is hidden.
    editor.run("View: Toggle Panel Visibility")
    expect(editor.status).to_have_text("selfheal")
    expect(editor.squiggles).to_have_count(1)
    editor.run("selfheal: Apply Safe Fixes")
    expect(editor.squiggles).to_have_count(0)
