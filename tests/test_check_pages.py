"""Every example on a check's page is checked, fixed and run. `-k check-name` picks a check.

The fixtures work on all selected examples at once, which keeps hundreds of them quick.
"""

import ast
import json
import os
import subprocess
import tomllib
from collections import Counter

import pytest
from batch import apply_fix, check_projects, describe, faults, write_project
from conftest import ROOT, interpreter
from fork_runner import USED_NETWORK
from pages import all_examples

EXAMPLES = all_examples()
# Wrong examples of the cases that their check's page calls a hint or an info.
ONLY_ADVISED = {
    "first-block-not-text.wrong-1",
    "history-shared-between-sessions.shape-wrong-2",
    "tool-calls-may-be-none.wrong-1",
    "undeclared-dependency.wrong-1",
    "undeclared-state-key.shape-wrong-5",
    "undeclared-state-key.shape-wrong-9",
    "undeclared-state-key.shape-wrong-12",
}


def each_example(wanted):
    chosen = [example for example in EXAMPLES if wanted(example)]
    return pytest.mark.parametrize("example", chosen, ids=lambda example: example.name)


def selected(request):
    """The examples of the selected tests that use the fixture which is asking."""
    items = [item for item in request.session.items if item.path == request.path]
    items = [item for item in items if request.fixturename in item.fixturenames]
    return list(dict.fromkeys(item.callspec.params["example"] for item in items))


@pytest.fixture(scope="module")
def checked(request, tmp_path_factory):
    projects = {example: (example.env, example.files) for example in selected(request)}
    return check_projects(tmp_path_factory.mktemp("checked"), projects)


@pytest.fixture(scope="module")
def singly_fixed(request, tmp_path_factory, checked):
    projects = {
        (example, number): (example.env, apply_fix(example.files, finding["fix"]))
        for example in selected(request)
        for number, finding in enumerate(checked[example].findings)
        if finding["fix"]
    }
    return check_projects(tmp_path_factory.mktemp("singly-fixed"), projects)


@pytest.fixture(scope="module")
def wholly_fixed(request, tmp_path_factory):
    projects = {example: (example.env, example.files) for example in selected(request)}
    root = tmp_path_factory.mktemp("wholly-fixed")
    return check_projects(root, projects, "--fix", "--unsafe-fixes")


@pytest.fixture(scope="module")
def ran(request, tmp_path_factory):
    root, results = tmp_path_factory.mktemp("ran"), {}
    for env in {example.env for example in selected(request)}:
        examples = [example for example in selected(request) if example.env == env]
        for example in examples:
            write_project(root / example.name, example.files)
        done = subprocess.run(
            [interpreter(env), "-B", ROOT / "tests/fork_runner.py"],
            input=json.dumps([[str(root / example.name), example.main] for example in examples]),
            cwd=root,
            env={"PATH": os.environ["PATH"], "HOME": str(root)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        results |= zip(examples, json.loads(done.stdout), strict=True)
    return results


@each_example(lambda example: example.is_wrong)
def test_marked_lines_are_flagged(example, checked):
    findings = checked[example].findings
    lines = {(f["file"], f["start"]["line"]) for f in findings if f["rule"] == example.check}
    assert example.flagged_lines, "no line ends in `# flagged`"
    assert lines == example.flagged_lines, describe(findings)


@each_example(lambda example: example.is_wrong and not example.is_advice)
def test_wrong_code_is_more_than_a_hint(example, checked):
    findings = checked[example].findings
    is_fault = any(finding["rule"] == example.check for finding in faults(findings))
    assert is_fault == (example.name not in ONLY_ADVISED), describe(findings)


@each_example(lambda example: not example.is_wrong)
def test_correct_code_is_left_alone(example, checked):
    findings = checked[example].findings
    advice = [f for f in findings if example.is_advice and f["rule"] == example.check]
    assert not faults(findings) + advice, describe(findings)


@each_example(lambda example: example.is_wrong)
def test_each_fix_parses_removes_its_finding_and_adds_none(example, checked, singly_fixed):
    before = checked[example].findings
    for number, finding in enumerate(before):
        if not finding["fix"]:
            continue
        after = singly_fixed[example, number]
        edited = {edit["file"] for edit in finding["fix"]["edits"]}
        story = "\n".join([finding["fix"]["title"], *map(after.read, edited)])
        story += describe(after.findings)
        for name in edited:
            if name.endswith(".py"):
                ast.parse(after.read(name), after.folder / name)
            elif name.endswith(".toml"):
                tomllib.loads(after.read(name))
        assert (rules(before) - rules(after.findings))[finding["rule"]], f"it remains: {story}"
        assert not rules(faults(after.findings)) - rules(faults(before)), f"it adds one: {story}"


@each_example(lambda example: example.is_wrong)
def test_fixing_converges(example, wholly_fixed):
    fixed = wholly_fixed[example]
    fixable = [finding for finding in fixed.findings if finding["fix"]]
    assert not fixable, fixed.read(example.main) + describe(fixable)


@each_example(lambda example: example.runs)
def test_only_wrong_code_fails_when_run(example, ran):
    status, output = ran[example]
    assert status != USED_NETWORK, output
    assert status == int(example.is_wrong), output or "it ran cleanly"


def rules(findings):
    return Counter(finding["rule"] for finding in findings)
