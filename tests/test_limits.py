"""Code that could keep the analysis busy for ever ends, under a generous cap on memory and time."""

import resource

import pytest
from samples import MOVED, found, write

CPU_SECONDS = 60
MEMORY_BYTES = 3 << 30

HEAD = """\
from typing import TypedDict
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.runnables import RunnableParallel, RunnablePassthrough
from langgraph.graph import END, START, StateGraph
from llama_index.core import VectorStoreIndex
from openai import OpenAI

class State(TypedDict):
    text: str

graph = StateGraph(State)
client = OpenAI()
prompt = PromptTemplate.from_template("{text}")
"""

# Hands `x` to each library's model.
USES = """
ChatPromptTemplate.from_template(x).invoke({"text": 1})
ChatPromptTemplate.from_messages(x).invoke(x)
(prompt | x).invoke({"text": 1})
(x | prompt).invoke(x)
graph.add_node("x", lambda state: x)
graph.add_conditional_edges("x", lambda state: x)
graph.add_edge(START, "x")
graph.compile().invoke(x, x)
VectorStoreIndex.from_documents(x).as_query_engine().query(x)
client.chat.completions.create(model="m", messages=x, tools=x)
print(x.content, x["text"], f"{x}")
"""


def repeat(code, times):
    """`#` counts from 1, and `$` from 0."""
    return "".join(code.replace("#", str(n + 1)).replace("$", str(n)) + "\n" for n in range(times))


def modules(code, times):
    return {f"m{n}.py": code.replace("#", str(n + 1)) + "\n" for n in range(times)}


def doubling(start, step):
    return f"x = {start}\n" + repeat(f"x = {step}", 200)


def stars(times):
    return repeat("from m$ import *", times)


PROGRAMS = {
    "import cycle": {
        "app.py": "from a import x",
        "a.py": "from b import x",
        "b.py": "from app import x",
    },
    "star-import cycle": {"app.py": stars(1), **modules(stars(14), 14)},
    "star-import diamonds": {
        "app.py": stars(1),
        **modules("from m# import *\nfrom m# import *", 50),
    },
    "import chain": {"app.py": "from m0 import x", **modules("from m# import x", 2000)},
    "flags made of flags": "a = input()\n"
    + repeat("a = " + " and ".join(["a"] * 60) + " and input()", 8)
    + "x = 'y' if input() else 'z'\nif a:\n    x = x + 'w'",
    "recursive factory": "def f(n):\n    return prompt | f(n) | f(n)\nx = f(1)",
    "mutual factories": "def f():\n    return g() | g()\ndef g():\n    return f() | f()\nx = f()",
    "recursive constructor": "class A:\n    def __init__(self):\n        self.a = A()\nx = A().a.a",
    "subclass in a method of its base": """\
class A:
    @staticmethod
    def wrap(other):
        class B(A):
            def __init__(self, inner):
                self.inner = inner
            def forward(self):
                return self.inner.run()
x = A()""",
    "branching factories": repeat("def f$():\n    return " + "f#() | " * 10 + "prompt", 40)
    + "x = f0()",
    "branching lambdas": repeat("f$ = lambda: [" + "f#(), " * 10 + "]", 40) + "x = f0()",
    "branching properties": "class A:\n"
    + repeat("    @property\n    def p$(self):\n        return self.p# + self.p#", 60)
    + "x = A().p0",
    "diamond classes": "class A0: pass\nclass B0: pass\n"
    + repeat("class A#(A$, B$): pass\nclass B#(A$, B$): pass", 100)
    + "x = A100().text",
    "doubling annotations": doubling("int", "dict[x, x] | list[x]") + "def f(y: x): return y.a",
    "doubling string": doubling('"{text} "', "x + x"),
    "doubling name": doubling('"a"', 'f"{x}{x}"'),
    "doubling format": doubling('"{0}{0} "', "x.format(x)"),
    "doubling join": doubling('"a b"', "x.join([x, x, x])"),
    "doubling list": doubling('[("user", "{text}")]', "x + x"),
    "doubling nest": doubling("[]", "[x, x]"),
    "doubling dictionary": doubling("{}", '{"a": x, "b": x, **x}'),
    "doubling spread": doubling("dict(unknown)", "{**x, **x}"),
    "doubling chain": doubling("prompt", "x | x"),
    "doubling prompt": doubling("prompt", "x + x"),
    "doubling messages": doubling("prompt", "ChatPromptTemplate.from_messages([x, x])"),
    "doubling parallel": doubling("prompt", "RunnableParallel(a=x, b=x)"),
    "doubling fallbacks": doubling("prompt", "x.with_fallbacks([x, x])"),
    "doubling choice": doubling("prompt", "x.a if unknown else x.b"),
    "doubling reply": doubling("client.responses.create()", "x.output[0] if unknown else x[0]"),
    "list that holds itself": "x = []\nx.append(x)\nx.extend(x)",
    "dictionary that holds itself": 'x = {}\nx["text"] = x\nx.update(x)',
    "config that holds itself": """\
from langgraph.checkpoint.memory import InMemorySaver
x = {}
x["configurable"] = x
graph.compile(InMemorySaver()).invoke({}, x)""",
    "update that holds itself": """\
import operator
from typing import Annotated
class Log(TypedDict):
    lines: Annotated[list, operator.add]
def node(state):
    lines = []
    lines.extend(lines if unknown else state["other"])
    lines.extend(lines + state["other"])
    return {"lines": lines}
x = StateGraph(Log).add_node(node).add_edge(START, "node").compile()""",
    "documents that hold themselves": """\
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_text_splitters import CharacterTextSplitter
x = []
x.append(CharacterTextSplitter().split_documents([[[[[[x]]]]]]))
InMemoryVectorStore.from_documents(x, unknown).similarity_search("")[0].metadata["page"]""",
    "route that holds itself": """\
from langgraph.types import Send
x = []
x.append(Send(x if unknown else "x", {}))""",
    **{
        f"{generic}[{empty}] that holds itself": f"""\
from typing import {generic}
members = {empty}
x = {generic}[members]
members.append(x)
class A(TypedDict):
    a: x
def f(a: x): return a.a
StateGraph(A).compile()"""
        for generic in ["Union", "List", "Required"]
        for empty in ["[]", "()"]
    },
    "node that makes itself anew": """\
def make(key):
    def node(state):
        return {key: graph.add_node(key or graph.compile().invoke, make(key))}
    return node
x = make("text")""",
    "graph that makes itself anew": """\
def make():
    return StateGraph(State).add_node("a", lambda _: graph.add_node("b", make())).compile()
x = make()""",
    "cycle beside an edge from no node": """\
graph.add_node("x0", lambda state: {}).add_node("x1", lambda state: {}).add_edge(START, "x0")
graph.add_edge("x0", "x1").add_edge("x1", "x0").add_edge([], "x1")
x = graph.compile()""",
    "agents that build each other": """\
class Agent:
    def __init__(self):
        self.graph = StateGraph(State).add_node(self.ask).add_node(self.tell).compile()
    def ask(self, state):
        return Agent().graph.invoke(state)
    def tell(self, state):
        return Agent().graph.invoke(state)
x = Agent()""",
    "result that calls its function": "def f() -> (f(), 'f()'): ...\nx = f()",
    "result that reads its property": """\
class A:
    @property
    def p(self) -> "A().p": ...
    def __getitem__(self, key) -> "A()[0]": ...
x = A().p, A()[0]""",
    "parameter that calls its function": "def f(a: f() = f(), b=f()): return a.a, b.a\nx = f()",
    "field that reads itself": """\
from dataclasses import dataclass
class A:
    a: "A().a"
    b: "A.b"
x = A().a, A.b""",
    **{
        f"record with the field {field}": f"""\
from dataclasses import dataclass, field
@dataclass
class A:
    {field}
x = A().a.a"""
        for field in ['a: "A().a"', 'a: "A()" = A()', "a: A = field(default_factory=lambda: A())"]
    },
    "nested loops": "x = []\n"
    + "".join(" " * n + f"for i{n} in [1, 2, 3, 4, 5, 6]:\n" for n in range(19))
    + " " * 19
    + "x.append(prompt | prompt)",
    "nested comprehensions": "x = " + "[" * 30 + "prompt" + " for i in (1, 2, 3)]" * 30,
    "many ifs": "x = {}\n" + repeat("if unknown == #:\n    x = {'k#': x}", 2000),
    "many elifs": "x = []\nif unknown:\n    pass\n"
    + repeat("elif unknown == #:\n    x.append(prompt.invoke({'text': #}))", 2000),
    "many cases": "match unknown:\n" + repeat("    case #:\n        x = 'k#'", 2000),
    "many guards": "def f(y):\n    x = []\n"
    + repeat("    if y == #:\n        return x\n    x.append(prompt.invoke({'text': y}))", 2000)
    + "x = f(unknown)",
    "many nodes": repeat(
        "graph.add_node('n$', lambda state: {'text': ''})\n"
        "graph.add_conditional_edges('n$', lambda state: unknown, ['n#', 'n0', 'x'])",
        1000,
    ),
    "long chain": "x = prompt" + " | RunnablePassthrough()" * 2000,
    "long history of a value": "x = prompt\n" + repeat("x = x.with_retry()", 2000),
    "many open braces": f"x = '{'{' * 100_000}'",
    "many fields": f"x = '{repeat('{v#}', 2000).replace(chr(10), ' ')}'",
}


@pytest.fixture
def check_capped(check, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))

    # Each thread reserves address space for its stack, so their number is fixed.
    return lambda: check("app.py", "other.py", preexec_fn=cap, env={"RAYON_NUM_THREADS": "2"})


# The uses make `x` escape, which ends some checks before they reach a cycle.
CASES = {name: (name, USES) for name in PROGRAMS}
CASES |= {f"{name}, alone": (name, "") for name in PROGRAMS if " hold" in name or "no node" in name}


@pytest.mark.parametrize(("name", "uses"), CASES.values(), ids=CASES)
def test_the_analysis_ends(check_capped, tmp_path, name, uses):
    files = PROGRAMS[name] if isinstance(PROGRAMS[name], dict) else {"app.py": PROGRAMS[name]}
    write(tmp_path, files | {"app.py": MOVED + HEAD + files["app.py"] + uses, "other.py": ""})
    done = check_capped()
    assert (done.returncode, done.stderr) == (1, "")
    assert ("app.py", "moved-import") in found(done)


@pytest.mark.parametrize("depth", [60, 2000])
def test_imports_past_the_depth_limit_are_named(check_capped, tmp_path, depth):
    files = modules("from m# import x as y\nx = [y, y]", depth)
    write(tmp_path, files | {"app.py": MOVED + HEAD + "from m0 import x" + USES, "other.py": ""})
    done = check_capped()
    notice = "imports nest deeper than 64, and the rest were not followed"
    assert done.stderr == (f"selfheal: {tmp_path / 'app.py'}: {notice}\n" if depth > 64 else "")
    assert done.returncode == 1 and ("app.py", "moved-import") in found(done)


def test_a_flood_of_syntax_errors_is_one_finding(check_capped, tmp_path):
    write(tmp_path, {"app.py": HEAD + repeat("def f#(:", 5000), "other.py": ""})
    assert found(check_capped()) == [("app.py", "syntax-error")]


@pytest.mark.parametrize(
    ("start", "piece", "cause"),
    [
        ("", "x = 1\n" * 20, "larger than the limit"),
        ("x = ", "(", "nests deeper"),
        ("x = ", "not ", "nests deeper"),
        ("x = ", "lambda a, b: ", "nests deeper"),
        ("x = a", ".b()", "nests deeper"),
        ("x = ", "1 if a else ", "nests deeper"),
        ("x = ", 'f"{', "nests deeper"),
    ],
    ids=lambda value: value[:12],
)
def test_a_file_past_a_limit_is_refused(check_capped, tmp_path, start, piece, cause):
    write(tmp_path, {"app.py": MOVED, "other.py": start + piece * 1_000_000})
    done = check_capped()
    assert done.returncode == 2 and "other.py" in done.stderr and cause in done.stderr
    assert "moved-import" in done.stdout
