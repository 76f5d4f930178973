"""The examples of the check pages, as they are while being typed. A batch fails on any panic."""

import ast
import random
from dataclasses import replace

import pytest
from batch import check_projects, describe, faults, write_project
from conftest import interpreter
from pages import all_examples

EXAMPLES = all_examples()

# A prefix that parses is a program, and these checks rightly miss what its later lines supply.
NEED_LATER_LINES = {
    "callback-never-runs",
    "concurrent-write-without-reducer",
    "document-changed-after-indexing",
    "embed-model-mismatch",
    "except-never-matches",
    "interrupt-swallowed-by-except",
    "invalid-workflow-step",
    "message-used-as-string",
    "middleware-jump-not-declared",
    "node-returns-non-update",
    "option-never-passed",
    "parser-format-not-requested",
    "prompt-input-ignored",
    "reducer-reemits-state",
    "reply-not-added-to-history",
    "reply-stored-as-human-message",
    "response-chain-broken",
    "router-value-missing-from-path-map",
    "settings-after-build",
    "state-read-mismatch",
    "store-key-never-set",
    "stream-pieces-misjoined",
    "sync-async-mixup",
    "thread-id-wrong-scope",
    "tool-call-always-forced",
    "tool-signature-mismatch",
    "tools-never-offered",
    "undeclared-state-key",
    "unknown-settings-attribute",
    "workflow-event-mismatch",
}

# An open bracket takes the next line with it.
BROKEN_LINES = ["draft = = 1", "draft.", 'draft = "a', "if draft", "def draft():", "draft(1,\npass"]


def prefixes(example):
    """The main file empty, up to each line's end and up to two other places, shortest first."""
    text = example.files[example.main]
    ends = [0, *(at for at, letter in enumerate(text) if letter == "\n")]
    ends += random.Random(example.name).sample(range(len(text)), 2)
    return sorted({text[:end].rstrip() for end in ends}, key=len)


def parses(text):
    try:
        return bool(ast.parse(text))
    except SyntaxError:
        return False


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    """For each right example, each prefix with its errors and warnings, syntax errors aside."""

    def project(example, prefix):
        return example.env, tuple((example.files | {example.main: prefix}).items())

    # Many examples start alike.
    distinct = dict.fromkeys(project(it, prefix) for it in EXAMPLES for prefix in prefixes(it))
    projects = {(env, files): (env, dict(files)) for env, files in distinct}
    checked = check_projects(tmp_path_factory.mktemp("typed"), projects)

    def alarms(example, prefix):
        findings = faults(checked[project(example, prefix)].findings)
        return [finding for finding in findings if finding["rule"] != "syntax-error"]

    right = [example for example in EXAMPLES if not example.is_wrong]
    return {it: {prefix: alarms(it, prefix) for prefix in prefixes(it)} for it in right}


def test_whole_lines_of_right_code_raise_no_alarm(typed):
    false = [
        f"{example.name}, up to line {len(prefix.splitlines())}: {describe([alarm])}"
        for example, by_prefix in typed.items()
        for prefix, alarms in by_prefix.items()
        for alarm in alarms
        if parses(prefix)
        and example.files[example.main].startswith(prefix + "\n")
        and alarm["rule"] not in NEED_LATER_LINES
    ]
    assert not false, "\n".join(false)


def test_an_unfinished_statement_adds_no_alarm(typed):
    false = []
    for example, by_prefix in typed.items():
        known = set()
        for prefix, alarms in by_prefix.items():
            if parses(prefix):
                known = {alarm["rule"] for alarm in alarms}
            elif added := [alarm for alarm in alarms if alarm["rule"] not in known]:
                false.append(f"{example.name}, up to {prefix[-50:]!r}: {describe(added)}")
    assert not false, "\n".join(false)


def with_open_brackets(example):
    """The main file up to each closing bracket on a flagged line, and then another statement."""
    lines = example.files[example.main].splitlines(keepends=True)
    for number in (number for name, number in example.flagged_lines if name == example.main):
        before, line = "".join(lines[: number - 1]), lines[number - 1]
        for at in (at for at, letter in enumerate(line) if letter in ")]}"):
            text = f"{before}{line[:at]}\n\nimport later\n"
            if not parses(text):
                yield number, text


def test_a_line_with_open_brackets_has_no_finding(tmp_path):
    projects = {
        (it, number, text): (it.env, it.files | {it.main: text})
        for it in EXAMPLES
        for number, text in with_open_brackets(it)
    }
    false = [
        f"{example.name}, up to {text[-70:]!r}: {describe([finding])}"
        for (example, number, text), checked in check_projects(tmp_path, projects).items()
        for finding in faults(checked.findings)
        if (finding["file"], finding["start"]["line"]) == (example.main, number)
        and finding["rule"] != "syntax-error"
    ]
    assert projects
    assert not false, "\n".join(false)


def with_empty_brackets(text):
    """The text with one pair of brackets emptied, as an editor that closes brackets leaves it."""
    opened = []
    for at, letter in enumerate(text):
        if letter in "([{":
            opened.append(at + 1)
        elif letter in ")]}" and opened and (start := opened.pop()) < at:
            yield text[:start] + text[at:]


def test_empty_brackets_are_analysed_without_a_panic(tmp_path):
    projects = {
        (it.env, text): (it.env, it.files | {it.main: text})
        for it in EXAMPLES
        if it.is_wrong
        for text in with_empty_brackets(it.files[it.main])
    }
    assert any(checked.findings for checked in check_projects(tmp_path, projects).values())


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_every_prefix_is_analysed_without_a_panic(start_editor, tmp_path, capfd, example):
    write_project(tmp_path, example.files)
    editor = start_editor(settings={"python": str(interpreter(example.env))})
    uri = editor.open(example.main, "")
    for at, letter in enumerate(example.files[example.main]):
        editor.edit(uri, at, at, letter)
        editor.until(lambda: editor.published.get(uri, {}).get("version") == editor.versions[uri])
    assert "panicked" not in capfd.readouterr().err


def with_broken_line(example):
    """The example with a broken line before one statement of its top level."""
    text, chance = example.files[example.main], random.Random(example.name)
    statement = chance.choice(ast.parse(text).body)
    number = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
    lines = text.split("\n")
    lines.insert(number - 1, chance.choice(BROKEN_LINES))
    return replace(example, files=example.files | {example.main: "\n".join(lines)})


def test_a_broken_line_keeps_the_findings_in_the_rest_of_the_file(tmp_path):
    wrong = [it for it in EXAMPLES if it.is_wrong and "syntax-error" not in it.name + str(it.files)]
    projects = {it: (it.env, it.files) for it in map(with_broken_line, wrong)}
    changed = []
    for example, checked in check_projects(tmp_path, projects).items():
        own = [finding for finding in checked.findings if finding["rule"] == example.check]
        if lines := example.flagged_lines ^ {(it["file"], it["start"]["line"]) for it in own}:
            changed.append(f"{example.name}: {lines}\n{example.files[example.main]}")
    assert not changed, "\n".join(changed)


@pytest.mark.parametrize("header", ["if", "if False: pass\nelif", "for step in", "with", "while"])
@pytest.mark.parametrize("arguments", ["{}", "{} {})", "{}, colour=1 debug=1)"])
def test_broken_arguments_on_a_later_line_of_a_header(tmp_path, header, arguments):
    text = f"""\
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

graph = StateGraph(dict).add_node("a", dict).add_edge(START, "a").compile(InMemorySaver())
{header} graph.stream(
    {arguments}:
    pass
"""
    checked = check_projects(tmp_path, {header: ("current", {"app.py": text})})[header]
    assert {finding["rule"] for finding in faults(checked.findings)} == {"syntax-error"}
