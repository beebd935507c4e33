"""The shared library exports what the public headers declare, and nothing else.

exports_test.py NM LIBRARY INTERNAL_LIBRARY HEADER...
"""

import re
import subprocess
import sys
from pathlib import Path

nm, library, internal, *headers = sys.argv[1:]
code = re.sub(r"//.*", "", "\n".join(Path(header).read_text() for header in headers))
classes = dict(re.findall(r"^(?:class|struct) (\w+) [:{](.*?)^};", code, re.MULTILINE | re.DOTALL))
outside_classes = re.sub(
    r"^(class|struct) \w+ [:{].*?^};", "", code, flags=re.MULTILINE | re.DOTALL
)


def symbols(path):
    """Each with its kind, which is T for a function that is not inline."""
    words = [nm, "--dynamic", "--defined-only", "--demangle", path]
    lines = subprocess.check_output(words, text=True).splitlines()
    return {name: kind for _, kind, name in (line.split(maxsplit=2) for line in lines)}


def is_declared(symbol):
    # A template's name comes after its result type.
    found = re.search(r"(?:^| )tensorwise::(?:nn::)?(?:(\w+)::)?(operator|~?\w+)(?![\w:])", symbol)
    if not found:
        return False
    owner, name = found.groups()
    if owner in classes and name.lstrip("~") in (owner, "operator"):
        return True
    return bool(re.search(rf"\b{name}\(", classes.get(owner, "") if owner else outside_classes))


exported, everything = symbols(library), symbols(internal)
assert any(name.startswith("tensorwise::Compile(") for name in exported)
assert any(name.startswith("tensorwise::ops::") for name in everything)
leaked = [name for name in exported if not is_declared(name)]
public = [
    name
    for name, kind in everything.items()
    if kind == "T" and is_declared(name.partition("(")[0] + "(")
]
missing = [name for name in public if name not in exported]
assert not leaked, "exported, but in no public header:\n" + "\n".join(leaked)
assert not missing, "in a public header, but not exported:\n" + "\n".join(missing)
