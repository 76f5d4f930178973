"""Which libraries answer for a file: an environment that was found, or the bundled tables."""

import base64
import hashlib
import json

import pytest

OLD_IMPORT = "from langchain.chains import LLMChain\n"
SITE = "lib/python3.12/site-packages"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="")


def install(site, name, version, *requires):
    """A distribution with one empty package. Findings quote its version, which tells them apart."""
    package = name.replace("-", "_")
    metadata = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {f"{package}/__init__.py": "", f"{package}-{version}.dist-info/METADATA": metadata}
    write(site, files)


def make_env(prefix, version="9.1", site=SITE):
    write(prefix, {"pyvenv.cfg": "", "bin/python": ""})
    install(prefix / site, "langchain", version)
    return prefix


@pytest.fixture
def findings(selfheal):
    def run(*arguments, **options):
        done = selfheal("check", "--output-format", "json", *arguments, **options)
        assert done.returncode < 2, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def version_used(findings, tmp_path):
    def run(*arguments, **variables):
        write(tmp_path, {"project/src/app.py": OLD_IMPORT})
        env = {name: str(value) for name, value in variables.items()}
        moved = findings("project", "--select", "moved-import", *arguments, env=env)
        return moved[0]["message"].split()[1]

    return run


def test_a_local_environment_with_no_python_is_passed_over(version_used, tmp_path):
    make_env(tmp_path / "project/venv", "9.2")
    (make_env(tmp_path / "project/.venv", "9.1") / "bin/python").unlink()
    assert version_used() == "9.2"


def test_the_named_python_beats_the_active_one_which_beats_the_local_one(version_used, tmp_path):
    make_env(tmp_path / "project/.venv", "9.1")
    active, named = make_env(tmp_path / "active", "9.2"), make_env(tmp_path / "named", "9.3")
    assert version_used() == "9.1"
    assert version_used(VIRTUAL_ENV=active) == "9.2"
    assert version_used(CONDA_PREFIX=active, CONDA_DEFAULT_ENV="work") == "9.2"
    assert version_used(CONDA_PREFIX=active, CONDA_DEFAULT_ENV="base") == "9.1"
    assert version_used("--python", named, VIRTUAL_ENV=active) == "9.3"
    assert version_used("--python", named / "bin/python") == "9.3"


def test_an_active_environment_with_no_agent_library_is_passed_over(version_used, tmp_path):
    make_env(tmp_path / "project/.venv")
    install(tmp_path / "tools" / SITE, "pytest", "9.0")
    assert version_used(VIRTUAL_ENV=tmp_path / "tools") == "9.1"


def test_the_windows_layout(version_used, tmp_path):
    make_env(tmp_path / "env", site="Lib/site-packages")
    write(tmp_path, {"env/Scripts/python.exe": ""})
    assert version_used("--python", tmp_path / "env/Scripts/python.exe") == "9.1"


def test_poetry(version_used, tmp_path):
    write(tmp_path, {"project/pyproject.toml": ""})
    digest = hashlib.sha256(str((tmp_path / "project").resolve()).encode()).digest()
    mark = base64.urlsafe_b64encode(digest).decode()[:8]
    make_env(tmp_path / f"cache/virtualenvs/app-{mark}-py3.12")
    make_env(tmp_path / "cache/virtualenvs/app-AAAAAAAA-py3.12", "9.2")
    assert version_used(POETRY_CACHE_DIR=tmp_path / "cache") == "9.1"


def test_pipenv(version_used, tmp_path):
    make_env(tmp_path / "store/project-a", "9.2")
    make_env(tmp_path / "store/project-b")
    write(tmp_path, {"project/Pipfile": "", "store/project-b/.project": str(tmp_path / "project")})
    assert version_used(WORKON_HOME=tmp_path / "store") == "9.1"


def test_conda(version_used, tmp_path):
    other, own = make_env(tmp_path / "envs/other", "9.2"), make_env(tmp_path / "envs/tides")
    write(tmp_path, {"project/environment.yml": "name: tides  # ours\n"})
    write(tmp_path, {"home/.conda/environments.txt": f"{other}\n{own}\n"})
    assert version_used(HOME=tmp_path / "home") == "9.1"


@pytest.mark.parametrize("kind", ["pth", "finder"])
def test_editable_installs(findings, tmp_path, kind):
    site = make_env(tmp_path / "project/.venv") / SITE
    write(tmp_path, {"source/langchain_acme/__init__.py": "Model = 1\n"})
    mapping = {"langchain_acme": str(tmp_path / "source/langchain_acme")}
    hooks = {
        "pth": {"acme.pth": f"import os\n{tmp_path / 'source'}\n"},
        "finder": {"__editable___acme_finder.py": f"MAPPING = {mapping}\n"},
    }
    write(site, hooks[kind])
    write(tmp_path, {"project/app.py": "from langchain_acme import Model, Gone\n"})
    (finding,) = findings("project")
    assert "has no `Gone`" in finding["message"]


def test_each_project_of_a_workspace_has_its_own_libraries(findings, tmp_path):
    active = make_env(tmp_path / "a/.venv", "9.1")
    make_env(tmp_path / "b/.venv", "9.2")
    write(tmp_path, {"a/app.py": OLD_IMPORT, "b/app.py": OLD_IMPORT})
    found = findings(env={"VIRTUAL_ENV": str(active)})
    assert [finding["message"].split()[1] for finding in found] == ["9.1", "9.2"]


def test_installed_versions_that_break_each_other(findings, tmp_path):
    site = make_env(tmp_path / ".venv") / SITE
    install(site, "langchain-core", "1.9.6")
    install(site, "langchain-openai", "0.3.35", "langchain-core<1.0.0,>=0.3.78")
    install(site, "langchain-groq", "1.0", "langchain-core (>=1)", 'langchain<1; extra == "old"')
    write(tmp_path, {"app.py": "import langchain_groq\nimport langchain_openai\n"})
    (finding,) = findings()
    assert (finding["rule"], finding["start"]["line"]) == ("version-conflict", 2)
    assert "but 1.9.6 is installed" in finding["message"]


def test_a_shim_to_a_package_that_is_not_installed(findings, tmp_path):
    shim = (
        'LOOKUP = {"TextLoader": "langchain_community.document_loaders"}\n'
        "fetch = create_importer(__package__, deprecated_lookups=LOOKUP)\n"
        "def __getattr__(name):\n    return fetch(name)\n"
    )
    write(make_env(tmp_path / ".venv") / SITE, {"langchain/document_loaders.py": shim})
    write(tmp_path, {"app.py": "from langchain.document_loaders import TextLoader\n"})
    (finding,) = findings()
    assert finding["rule"] == "missing-distribution"
    assert "needs langchain-community" in finding["message"]


def test_a_new_home_that_is_not_installed_is_named_and_its_fix_is_a_guess(findings, tmp_path):
    make_env(tmp_path / ".venv", "1.7.1")
    write(tmp_path, {"app.py": OLD_IMPORT})
    (finding,) = findings()
    assert "`langchain_classic.chains.LLMChain` (install langchain-classic)" in finding["message"]
    assert finding["fix"]["safe"] is False


def test_the_server_notices_an_install(start_editor, tmp_path):
    prefix = make_env(tmp_path / ".venv")
    editor = start_editor(settings={"python": str(prefix)})
    uri = editor.open("app.py", "import langchain_openai\n")
    assert editor.codes(uri) == ["missing-distribution"]
    install(prefix / SITE, "langchain-openai", "1.8.11")
    editor.until(lambda: not editor.published[uri]["diagnostics"])


def lock(version):
    return f'version = 1\n\n[[package]]\nname = "langchain"\nversion = "{version}"\n'


DECLARATIONS = {
    "requirements.txt": lambda it: f"\ufeff# ours\r\nLangChain=={it} \\\r\n  --hash=sha256:0\r\n",
    "requirements/base.txt": lambda it: f"langchain[openai]~={it}  # pinned\n",
    "pyproject.toml": lambda it: f'[tool.poetry.dependencies]\nlangchain = "^{it}"\n',
    "Pipfile": lambda it: f'[packages]\nlangchain = {{ version = "=={it}" }}\n',
    "Pipfile.lock": lambda it: json.dumps({"default": {"langchain": {"version": f"=={it}"}}}),
    "poetry.lock": lock,
    "uv.lock": lock,
}


@pytest.mark.parametrize("name", DECLARATIONS)
def test_declared_versions_choose_the_table(findings, tmp_path, name):
    for folder, version in [("old", "0.3.7"), ("new", "1.2.3")]:
        write(tmp_path / folder, {name: DECLARATIONS[name](version), "src/app.py": OLD_IMPORT})
    (finding,) = findings("--select", "moved-import")
    assert (finding["file"], finding["severity"]) == ("new/src/app.py", "error")


@pytest.mark.parametrize(
    "pin, works, fails",
    [
        ("langchain==0.1.20", "langchain_core.pydantic_v1.Field", "langchain.agents.create_agent"),
        ("langchain==0.2.5", "langchain.schema.Document", "langchain.agents.create_agent"),
        ("langchain>=1", "langchain.agents.create_agent", "langchain_core.pydantic_v1.Field"),
        ("llama-index==0.9.48", "llama_index.llms.OpenAI", "llama_index.core.Settings"),
        ("llama-index-core==0.10.20", "llama_index.core.Settings", "llama_index.llms.OpenAI"),
        ("llama-index==0.10.20", "llama_index.core.Settings", "llama_index.VectorStoreIndex"),
        ("llama-index==0.11.5", "llama_index.core.Settings", "llama_index.llms.OpenAI"),
        ("llama-index-core==0.14.26", "llama_index.core.Document", "llama_index.schema.TextNode"),
        ("openai==1.50.0", "openai.OpenAI", "openai.error.RateLimitError"),
    ],
)
def test_the_tables_know_each_series(findings, tmp_path, pin, works, fails):
    lines = ["from {} import {}\n".format(*path.rsplit(".", 1)) for path in (works, fails)]
    write(tmp_path, {"requirements.txt": pin, "app.py": "".join(lines)})
    found = findings("--select", "moved-import")
    assert [(it["start"]["line"], it["severity"]) for it in found] == [(2, "error")]


def test_an_integration_that_has_no_table_is_left_alone(findings, tmp_path):
    pins = "llama-index==0.12.10\nllama-index-llms-groq\nllama-index-readers-json\nlangchain-aws\n"
    code = (
        "from llama_index.llms.groq import Groq\n"
        "from llama_index.readers.json import JSONReader\n"
        "from langchain_aws import ChatBedrock\n"
    )
    write(tmp_path, {"requirements.txt": pins, "app.py": code})
    assert findings() == []


PYDANTIC_1_MODEL = """
from llama_index.core.vector_stores.types import BasePydanticVectorStore

class Store(BasePydanticVectorStore):
    stores_text = True
"""
ROUTER_WITH_OWN_SCHEMA = """
from typing import TypedDict
from langgraph.graph import END, START, StateGraph

class Part(TypedDict):
    text: str

class State(Part):
    limit: int

def route(state: Part):
    return END if state["limit"] else "a"

builder = StateGraph(State).add_node("a", lambda state: {}).add_edge(START, "a")
builder.add_conditional_edges("a", route).compile()
"""
SAVER_FROM_ADDRESS = """
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

builder = StateGraph(MessagesState).add_node("a", lambda state: {}).add_edge(START, "a")
builder.compile(checkpointer=SqliteSaver.from_conn_string(":memory:"))
"""
UNSET_KEY = """
from typing import TypedDict
from langgraph.graph import StateGraph

class State(TypedDict):
    text: str
    notes: str

builder = StateGraph(State)
builder.add_node("a", lambda state: {"text": state["notes"] or ""})
builder.set_entry_point("a")
builder.compile().invoke({"text": "Hi"})
"""
TEXT_ASSIGNED = "from llama_index.core import Document\nDocument().text = 'a'\n"


@pytest.mark.parametrize(
    ("code", "may_work", "fails"),
    [
        (PYDANTIC_1_MODEL, "llama-index==0.10.62", "llama-index==0.12.10"),
        (ROUTER_WITH_OWN_SCHEMA, "langgraph==0.2.76", "langgraph==0.6.0"),
        (SAVER_FROM_ADDRESS, "langgraph", "langgraph==0.6.0"),
        (UNSET_KEY, "langgraph==0.0.69", "langgraph==0.6.0"),
        (TEXT_ASSIGNED, "llama-index>=0.10", "llama-index==0.13.0"),
    ],
)
def test_code_that_an_older_release_accepts(findings, tmp_path, code, may_work, fails):
    def faults(pin):
        write(tmp_path, {"requirements.txt": f"{pin}\nlanggraph-checkpoint-sqlite", "app.py": code})
        return [it for it in findings() if it["severity"] in ("error", "warning")]

    assert faults(may_work) == []
    assert len(faults(fails)) == 1


def test_one_embedding_package_does_not_stand_for_the_others(findings, tmp_path):
    pins = "llama-index==0.10.62\nllama-index-embeddings-cohere\n"
    code = "from llama_index.embeddings.cohere import CohereEmbedding\n"
    write(tmp_path, {"requirements.txt": pins, "app.py": code})
    assert findings() == []


def test_with_no_version_known_findings_are_hints_with_one_notice(selfheal, tmp_path):
    write(tmp_path, {"a.py": OLD_IMPORT, "sub/b.py": OLD_IMPORT})
    done = selfheal("check", "--fix", "--output-format", "json")
    assert [finding["severity"] for finding in json.loads(done.stdout)] == ["hint", "hint"]
    assert (done.returncode, done.stderr.count("No Python environment")) == (0, 1)


def test_code_that_uses_no_agent_library_gets_no_notice(selfheal, tmp_path):
    write(tmp_path, {"app.py": "import json\n"})
    assert selfheal("check").stderr == ""


@pytest.mark.parametrize("pin", ["langchain>=0.1", "langchain", "langchain==7.0", "langchain=?"])
def test_a_version_that_is_not_certain_gives_no_error(findings, tmp_path, pin):
    write(tmp_path, {"requirements.txt": pin, "pyproject.toml": "", "app.py": OLD_IMPORT})
    assert {finding["severity"] for finding in findings()} == {"hint"}


@pytest.mark.parametrize(
    ("pin", "severity"), [("langchain==0.0.162", "hint"), ("langchain", "error")]
)
def test_a_notebook_that_installs_another_release(findings, tmp_path, pin, severity):
    sources = [f'%pip install -q tiktoken \\\n  "{pin}"', OLD_IMPORT]
    cells = [{"cell_type": "code", "metadata": {}, "source": it, "outputs": []} for it in sources]
    notebook = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    write(tmp_path, {"requirements.txt": "langchain==1.2.0", "tour.ipynb": notebook})
    assert [(it["rule"], it["severity"]) for it in findings()] == [("moved-import", severity)]
