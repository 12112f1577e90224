"""Checks the examples in the docs.

A block after the line `<!-- from: path/in/repo -->` must be whole lines of that file, in any
indentation. Any other `cpp` block must compile as a translation unit.
"""

import os
import re
import subprocess
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sources import ROOT, find

BLOCK = re.compile(
    r"^(?:[ ]*<!-- from: (?P<source>\S+) -->\n+)?"
    r"(?P<fence>[ ]*```)(?P<language>\S*).*\n(?P<code>(?:.*\n)*?)(?P=fence)$",
    re.MULTILINE,
)


def is_excerpt(code: str, text: str) -> bool:
    lines = text.splitlines(keepends=True)
    size = code.count("\n")
    runs = ("".join(lines[start : start + size]) for start in range(len(lines)))
    return textwrap.dedent(code) in map(textwrap.dedent, runs)


def fault(block: re.Match[str]) -> str | None:
    if source := block["source"]:
        if not (ROOT / source).is_file():
            return f"there is no file {source}"
        if not is_excerpt(block["code"], (ROOT / source).read_text()):
            return f"the example is not an excerpt of {source}; copy it from there again"
    elif block["language"] in ("cpp", "c++"):
        command = ["c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT / 'include'}", "-xc++", "-"]
        done = subprocess.run(command, input=block["code"], capture_output=True, text=True)
        if done.returncode != 0:
            return f"the example does not compile:\n{done.stderr}"
    return None


def faults(page: Path) -> list[str]:
    text = page.read_text()
    found = []
    for block in BLOCK.finditer(text):
        if cause := fault(block):
            line = text.count("\n", 0, block.start("fence")) + 1
            found.append(f"{page}:{line}: {cause}")
    return found


def check() -> bool:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = [message for page in pool.map(faults, find(".md")) for message in page]
    for message in found:
        print(message)
    return not found
