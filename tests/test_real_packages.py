"""Published packages get no error or warning but those that were read and found to be real."""

import json
import shutil

from conftest import ROOT

PACKAGES = ROOT / ".cache/real-packages"
KNOWN = [
    # `StateGraph(input=..., output=...)` raises: LangGraph 1 needs `state_schema`.
    ("langmem/graphs/prompts.py", 62, "missing-argument"),
    # A node reads `config["prompt_key"]`, which LangGraph has moved under `configurable`.
    ("langmem/prompts/stateful.py", 21, "context-misread"),
    # Structured output for a `TypedDict` is a dictionary, and is read as an object.
    ("langmem/prompts/stateless.py", 84, "result-misread"),
    ("langmem/prompts/stateless.py", 112, "result-misread"),
]


def test_published_packages_have_no_new_findings(check, tmp_path):
    # Where they are installed, this project's own ignore rules and settings would apply.
    shutil.copytree(PACKAGES, tmp_path, dirs_exist_ok=True)
    findings = json.loads(check().stdout)
    faults = [finding for finding in findings if finding["severity"] in ("error", "warning")]
    places = sorted((fault["file"], fault["start"]["line"], fault["rule"]) for fault in faults)
    assert places == KNOWN, "\n".join(f"{fault['file']}: {fault['message']}" for fault in faults)
