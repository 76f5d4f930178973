"""Jupyter notebooks on the command line."""

import json

import nbformat
import pytest
from samples import BROKEN, CLEAN, MOVED, found, notebook, with_new_import, write

IPYTHON = [
    "%pip install -qU langchain\n!echo 'it's\nfiles = !ls",
    "%%bash\nfor f in *; do echo $f; done",
    "# On Colab only\n%%sh\necho a b",
    "%%capture\n%%bash\nollama pull llama3",
    "pip install langgraph",
    "import asyncio\nawait asyncio.sleep(0)",
    "PromptTemplate?",
]


def test_magics_and_top_level_await_are_no_errors(check, tmp_path):
    write(tmp_path, {"a.ipynb": notebook(CLEAN, "md:def not code(", *IPYTHON)})
    assert found(check()) == []


def test_a_finding_is_placed_in_its_cell(check, tmp_path):
    write(tmp_path, {"a.ipynb": notebook("md:# Title", "x = 1\ny = 2", BROKEN)})
    [finding] = json.loads(check().stdout)
    assert (finding["cell"], finding["start"]) == (3, {"line": 2, "column": 12})
    assert check(output="concise").stdout.startswith("a.ipynb:cell 3:2:12: ")
    assert "def build()" in check(output="full").stdout


def test_a_broken_cell_hides_no_finding_in_another(check, tmp_path):
    write(tmp_path, {"a.ipynb": notebook("text = '''", "%%time\n" + MOVED)})
    assert [finding["cell"] for finding in json.loads(check().stdout)] == [1, 2]


@pytest.mark.parametrize(
    "line",
    [
        "key = <your-key>",
        "OpenAI(api_key=<your-key>, timeout=9)",
        "OpenAI(api_key='OPENAI_API_KEY')",
        "total = first ___ second",
        "client =  # TODO",
    ],
)
def test_a_blank_for_the_reader_to_fill_is_a_hint(check, tmp_path, line):
    write(tmp_path, {"a.ipynb": notebook(f"from openai import OpenAI\n{line}")})
    assert [finding["severity"] for finding in json.loads(check().stdout)] == ["hint"]


@pytest.mark.parametrize("text", ["", "\n", "\ufeff"])
def test_a_notebook_that_was_never_saved_has_no_cells(check, tmp_path, text):
    write(tmp_path, {"new.ipynb": text})
    done = check("--fix")
    assert (done.returncode, done.stderr, found(done)) == (0, "", [])
    assert (tmp_path / "new.ipynb").read_text(encoding="utf-8") == text


def test_another_language_is_left_alone(check, tmp_path):
    write(tmp_path, {"a.ipynb": notebook(BROKEN).replace('"python"', '"julia"')})
    assert found(check()) == []


def as_one_string(text):
    document = json.loads(text)
    for cell in document["cells"]:
        cell["source"] = "".join(cell["source"])
    return json.dumps(document, indent=2)


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda text: text, id="jupyter"),
        pytest.param(lambda text: json.dumps(json.loads(text)), id="one line, escaped"),
        pytest.param(as_one_string, id="source as a string"),
        pytest.param(lambda text: "\ufeff" + text.replace("\n", "\r\n"), id="windows"),
    ],
)
def test_a_fix_changes_no_other_byte(check, tmp_path, saved):
    text = saved(notebook("md:# Café 🙂", *IPYTHON, MOVED + "print('déjà')"))
    write(tmp_path, {"a.ipynb": text})
    assert found(check("--fix")) == []
    after = (tmp_path / "a.ipynb").read_bytes()
    assert after == with_new_import(text).encode()
    nbformat.validate(nbformat.reads(after.decode("utf-8-sig"), as_version=4))


def test_a_notebook_is_fixed_on_standard_input(check):
    done = check("--fix", "--stdin-filename", "a.ipynb", input=notebook(MOVED))
    assert done.stdout == with_new_import(notebook(MOVED))
