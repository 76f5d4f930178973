# /// script
# requires-python = ">=3.11"
# dependencies = ["packaging", "zstandard"]
# ///
"""Rebuild the bundled tables from releases.toml: `uv run rules/api/generate.py`.

It unpacks wheels and reads their source with selfheal's own index. Nothing in them is run.
Unpacked wheels are kept in .cache/releases: delete that folder to take up newer releases.

A table is a series of zstd frames, which `zstd -dc` shows. A line of a frame is a module's name,
a bit mask of the releases in which it reads so, and its summary. All releases of a module lie
side by side, so one more release costs little. The last frame lists where each name is defined.
"""

import json
import re
import subprocess
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

import zstandard
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
FORMAT = 1
# A look-up unpacks one frame, so this trades size for speed.
FRAME_BYTES = 600_000
# These are known to exist and no more: they are large, and no check looks inside them.
UNREAD = re.compile(
    r"(openai|anthropic)\.(_vendor|cli|(types|resources)\.(admin|beta|evals|realtime))\."
    r"|llama_index\.(legacy|core\._static)\."
)
# One release ships an `__init__.py` for a folder that other distributions install into too.
SHARED_FOLDERS = {"llama_index.embeddings"}


def unpack(name: str, wanted: str) -> Distribution:
    folder = ROOT / ".cache/releases" / f"{name}-{wanted.replace('*', 'x')}"
    if not any(folder.glob("*.dist-info")):
        requirement = name if wanted == "*" else f"{name}=={wanted}"
        options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--python-version", "3.11"]
        subprocess.run(
            ["uv", "pip", "install", *options, "--target", folder, requirement], check=True
        )
    return Distribution.at(next(folder.glob("*.dist-info")))


def summaries(release: Distribution, packages: set[str]) -> Iterator[tuple[str, Any]]:
    """Each module's summary: None where it is unread."""
    folder = Path(str(release.locate_file("")))
    paths = (path.with_suffix("") for path in release.files or [] if path.suffix == ".py")
    names = {".".join(path.parts).removesuffix(".__init__") for path in paths}
    modules = sorted(name for name in names if name.split(".")[0] in packages)
    done = subprocess.run(
        [ROOT / "target/debug/examples/summarise", folder],
        input="".join(f"{module}\n" for module in modules),
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=True,
    )
    for module, line in zip(modules, done.stdout.split("\n"), strict=False):
        yield module, None if UNREAD.match(module) else json.loads(line, object_hook=trimmed)


def trimmed(item: dict[str, Any]) -> dict[str, Any]:
    """Leaves out empty options, and the types that only a library's own code can meet."""
    name = item.get("name", "")
    if "is_coroutine" in item and name.startswith("_") and not name.startswith("__"):
        for parameter in item["parameters"]:
            parameter.pop("annotation", None)
    return {key: value for key, value in item.items() if value is not None}


def frames(readings: dict[str, dict[str, int]]) -> Iterator[tuple[str, str]]:
    """Each frame's first module, and its text."""
    first, text = "", ""
    for module in sorted(readings):
        if len(text) > FRAME_BYTES:
            yield first, text
            first, text = module, ""
        text += "".join(f"{module}\t{mask}\t{it}\n" for it, mask in readings[module].items())
    yield first, text


def requirements(release: Distribution, known: set[str]) -> list[str]:
    required = (Requirement(line) for line in release.requires or [])
    named = ((canonicalize_name(it.name), it.specifier) for it in required if not it.marker)
    return [
        f"{name}{specifier}"
        for name, specifier in named
        if name in known or name.startswith(("langchain", "langgraph", "llama-index"))
    ]


def top_modules(modules: set[str]) -> list[str]:
    """The modules that lie directly in a namespace package, or at the top."""

    def has_parent(module: str) -> bool:
        return any(module[:at] in modules for at, mark in enumerate(module) if mark == ".")

    return sorted(module for module in modules if not has_parent(module))


def packages_of(name: str) -> set[str]:
    return {name.replace("-", "_"), "langgraph", "llama_index", "workflows"}


def line_of(summary: Any) -> str:
    return json.dumps(summary, separators=(",", ":"))


def stale_modules(name: str) -> list[str]:
    """The modules of an installed release that its table does not have as they read now."""
    release = Distribution.from_name(name)
    tables = json.loads((HERE / "catalog.json").read_text())["tables"]
    entry = next(it for it in tables if it["name"] == name)
    bit = [it["version"] for it in entry["releases"]].index(release.version)
    packed = (HERE / f"{name}.zst").read_bytes()[: entry["definitions"]]
    reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
    rows = (line.split("\t", 2) for line in reader.read().decode().splitlines())
    stored = {module: line for module, mask, line in rows if int(mask) >> bit & 1}
    fresh = summaries(release, packages_of(name))
    return [module for module, summary in fresh if stored.get(module) != line_of(summary)]


def write_table(family: str, name: str, wanted: list[str], known: set[str]) -> dict[str, Any]:
    by_version = {Version(it.version): it for it in (unpack(name, each) for each in wanted)}
    readings: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    definitions, releases = set(), []
    for bit, version in enumerate(sorted(by_version)):
        modules = dict(summaries(by_version[version], packages_of(name)))
        for module, summary in modules.items():
            readings[module][line_of(summary)] |= 1 << bit
            for symbol, meaning in (summary or {}).get("symbols", {}).items():
                if "Import" not in meaning and not symbol.startswith("_"):
                    definitions.add(f"{symbol}\t{module}\n")
        releases.append(
            {
                "version": str(version),
                "requires": requirements(by_version[version], known),
                "provides": top_modules(set(modules) - SHARED_FOLDERS),
            }
        )
    compress = zstandard.ZstdCompressor(level=19).compress
    table, starts = b"", []
    for first, text in frames(readings):
        starts.append([first, len(table)])
        table += compress(text.encode())
    listing = compress("".join(sorted(definitions)).encode())
    (HERE / f"{name}.zst").write_bytes(table + listing)
    print(f"{name}: {len(releases)} releases, {(len(table) + len(listing)) // 1024} KiB")
    entry = {"name": name, "family": family, "releases": releases, "frames": starts}
    return entry | {"definitions": len(table)}


def main() -> None:
    families = tomllib.loads((HERE / "releases.toml").read_text())
    known = {name for members in families.values() for name in members}
    subprocess.run(["cargo", "build", "--example", "summarise"], cwd=ROOT, check=True)
    entries = ",\n".join(
        json.dumps(write_table(family, name, wanted, known))
        for family, members in families.items()
        for name, wanted in members.items()
    )
    (HERE / "catalog.json").write_text(f'{{"format": {FORMAT}, "tables": [\n{entries}\n]}}\n')


if __name__ == "__main__":
    main()
