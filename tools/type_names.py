"""Checks that no two of the product's types have one name in one namespace.

No compiler sees such a pair, and the linker silently gives one of them the other's functions.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from sources import ROOT, find

OWN_PROGRAMS = ("apps", "bench", "examples", "tests")
# clang-format indents neither a namespace nor what stands directly in one.
NAMESPACE = re.compile(r"namespace ([\w:]*) ?\{$")
TYPE = re.compile(r"(?:class|struct|enum class) (\w+)(?: final)?(?: :[^;{]*)?(?: \{.*)?$")
# Such a short one has no comment at its end, and only declares.
SHORT_NAMESPACE = re.compile(r"^namespace [\w:]* ?\{\n.*\n\}$", re.MULTILINE)


def types_in(file: Path) -> Iterator[str]:
    namespaces: list[str] = []
    for line in SHORT_NAMESPACE.sub("", file.read_text()).splitlines():
        if opened := NAMESPACE.match(line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif (defined := TYPE.match(line)) and all(namespaces):
            yield "::".join([*namespaces, defined[1]])


def check() -> bool:
    files: defaultdict[str, set[str]] = defaultdict(set)
    for file in find(".cpp", ".hpp"):
        path = file.relative_to(ROOT)
        if path.parts[0] not in OWN_PROGRAMS:
            for name in types_in(file):
                files[name].add(str(path))
    twice = {name: found for name, found in files.items() if len(found) > 1}
    for name, found in twice.items():
        print(f"{name} is defined in {' and '.join(sorted(found))}; rename one")
    return not twice
