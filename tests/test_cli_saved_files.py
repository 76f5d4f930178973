"""Files as people save them give the same findings, and a fix changes no other byte."""

import json

import pytest
from samples import BROKEN, MOVED, found, with_new_import, write

SOURCE = MOVED + "if splitter:\n    print('done')  \n"
FORMS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("    ", "\t"),
    "no final newline": lambda text: text.rstrip("\n"),
}


def places(done):
    return [(f["rule"], f["start"], f["end"], f["message"]) for f in json.loads(done.stdout)]


@pytest.mark.parametrize("form", FORMS)
def test_a_source_in_any_form(check, tmp_path, form):
    write(tmp_path, {"clean.py": SOURCE, "saved.py": FORMS[form](SOURCE)})
    assert places(check("saved.py")) == places(check("clean.py")) != []
    assert "1 + " in check("saved.py", output="full").stdout
    assert found(check("--fix", "saved.py")) == []
    assert (tmp_path / "saved.py").read_bytes() == FORMS[form](with_new_import(SOURCE)).encode()


def test_lines_that_a_fix_adds_end_like_the_others(check, tmp_path):
    text = (
        "from langchain.schema import Document, HumanMessage\r\nprint(Document, HumanMessage)\r\n"
    )
    write(tmp_path, {"a.py": text})
    assert found(check("--fix")) == []
    after = (tmp_path / "a.py").read_bytes()
    assert after.count(b"\n") == after.count(b"\r\n") == 3


def test_columns_count_characters(check, tmp_path):
    head, before = "#!/usr/bin/env python\n# -*- coding: utf-8 -*-\n", "größe = '🙂'; "
    write(tmp_path, {"plain.py": MOVED, "wide.py": head + before + MOVED})
    plain, wide = (start for _, start, *_ in places(check()))
    assert wide == {"line": 3, "column": plain["column"] + len(before)}
    check("--fix")
    assert (tmp_path / "wide.py").read_bytes() == with_new_import(head + before + MOVED).encode()


@pytest.mark.parametrize("name", ["my project/café 🙂.py", "[draft] #1/50%.py", "-x/-y.py"])
def test_a_path_of_any_spelling(check, tmp_path, name):
    write(tmp_path, {name: MOVED})
    assert [file for file, _ in found(check())] == [name]
    assert found(check("--fix", "--", name)) == []


def test_a_file_outside_the_working_folder(check, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "a.py"
    outside.write_text(MOVED)
    assert [file for file, _ in found(check(outside))] == [str(outside)]
    check("--fix", outside)
    assert outside.read_text() == with_new_import(MOVED)


@pytest.mark.parametrize("form", [form for form in FORMS if form != "cr"])
@pytest.mark.parametrize("name", ["selfheal.toml", "pyproject.toml"])
def test_settings_in_any_form(check, tmp_path, form, name):
    table = "[tool.selfheal]\n" if name == "pyproject.toml" else ""
    settings = FORMS[form](table + 'ignore = [\n    "FS",\n]\n')
    write(tmp_path, {"a.py": BROKEN, name: settings})
    assert found(check()) == []


@pytest.mark.parametrize("form", FORMS)
def test_a_baseline_in_any_form(check, tmp_path, form):
    write(tmp_path, {"a.py": MOVED})
    check("--write-baseline", "known.json")
    saved = {"a.py": MOVED, "known.json": (tmp_path / "known.json").read_text()}
    write(tmp_path, {name: FORMS[form](text) for name, text in saved.items()})
    assert found(check("--baseline", "known.json")) == []


@pytest.mark.parametrize("start", ["", "\ufeff", "x = 1; ", "x = 1\r"])
def test_code_pasted_with_no_break_spaces_is_not_called_clean(check, tmp_path, start):
    write(tmp_path, {"a.py": start + MOVED.replace(" ", "\N{NO-BREAK SPACE}")})
    assert found(check()) == [("a.py", "syntax-error")]


PINS = "# pinned\nlangchain-text-splitters==1.2.0\nlangchain==1.7.1\n"


@pytest.mark.parametrize("form", FORMS)
def test_requirements_in_any_form(selfheal, tmp_path, form):
    write(tmp_path, {"a.py": MOVED, "requirements.txt": FORMS[form](PINS)})
    done = selfheal("check", "--output-format=json", env={"PATH": ""})
    assert (done.returncode, done.stderr, found(done)) == (1, "", [("a.py", "moved-import")])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_requirements_from_powershell(selfheal, tmp_path, encoding):
    saved = ("\ufeff" + PINS.replace("\n", "\r\n")).encode(encoding)
    write(tmp_path, {"a.py": MOVED, "requirements.txt": saved})
    done = selfheal("check", "--output-format=json", env={"PATH": ""})
    assert (done.returncode, done.stderr, found(done)) == (1, "", [("a.py", "moved-import")])


def test_requirements_from_powershell_keep_their_text_when_one_is_added(check, tmp_path):
    before = "# größe\r\nlangchain==1.7.1\r\nlanggraph\r\n"
    files = {"a.py": "import langchain_openai\n", "requirements.txt": before.encode("utf-16")}
    write(tmp_path, files)
    assert found(check("--fix", "--unsafe-fixes")) == []
    after = (tmp_path / "requirements.txt").read_bytes().decode("utf-8-sig")
    assert after.startswith(before + "langchain-openai")


def test_requirements_in_another_encoding_are_named_as_unreadable(selfheal, tmp_path):
    write(tmp_path, {"a.py": MOVED, "requirements.txt": f"# größe\n{PINS}".encode("latin-1")})
    stderr = selfheal("check", env={"PATH": ""}).stderr
    assert "requirements.txt" in stderr and "UTF-8" in stderr


@pytest.mark.parametrize("form", FORMS)
def test_a_requirement_is_added_in_the_files_own_form(check, tmp_path, form):
    before = FORMS[form]("# pinned\nlangchain==1.7.1\nlanggraph\n").encode()
    write(tmp_path, {"a.py": "import langchain_openai\n", "requirements.txt": before})
    assert found(check("--fix", "--unsafe-fixes")) == []
    after = (tmp_path / "requirements.txt").read_bytes()
    assert after.startswith(before) and after.splitlines()[3].startswith(b"langchain-openai")
    assert {line[len(line.rstrip()) :] for line in after.splitlines(keepends=True)} <= {
        line[len(line.rstrip()) :] for line in before.splitlines(keepends=True)
    }
