"""Where the same fault is an error in one project and a hint, or nothing, in another."""

import json

import pytest
from samples import notebook, write


def verdicts(done):
    return [(it["rule"], it["severity"]) for it in json.loads(done.stdout)]


@pytest.mark.parametrize(
    ("folder", "pin", "severity"),
    [
        ("lesson", "langchain==0.0.301", "hint"),
        ("lesson", "langchain", "error"),
        ("other", "langchain==0.0.301", "error"),
    ],
)
def test_a_script_beside_a_notebook_that_installs_another_release(
    selfheal, tmp_path, folder, pin, severity
):
    files = {
        "requirements.txt": "langchain==1.2.0",
        "lesson/server.py": "from langchain.text_splitter import CharacterTextSplitter\n",
        f"{folder}/tour.ipynb": notebook(f"!pip install {pin}"),
    }
    write(tmp_path, files)
    done = selfheal("check", "--output-format=json", env={"PATH": ""})
    assert verdicts(done) == [("moved-import", severity)]


def test_a_template_that_the_mode_ignores_is_reported_as_that_alone(check, tmp_path):
    code = """\
from llama_index.core import PromptTemplate, get_response_synthesizer

brief = PromptTemplate("Be brief: {query_str}")
get_response_synthesizer(response_mode="tree_summarize", text_qa_template=brief)
"""
    write(tmp_path, {"app.py": code})
    assert verdicts(check()) == [("prompt-override-ignored", "warning")]


def test_syntax_that_only_some_pythons_accept_is_left_alone(check, tmp_path):
    write(tmp_path, {"app.py": 'import openai\n\ntook = f"{\n    1.5:.3f\n}s"\n'})
    assert verdicts(check()) == []
