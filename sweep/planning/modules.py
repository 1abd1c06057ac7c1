"""A user's module: its files, and the call that makes it. Both are read off the syntax, so planning never runs it."""

import ast
import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path

from sweep.base.errors import InputError
from sweep.base.files import read_text
from sweep.config.attentions import USER_MODULE
from sweep.planning.binding import Call, bind

MAX_MODULE_MB = 2
MAX_FILES = 200
# A checkout of one of these often lies beside a module, and the installed one is what trains.
INSTALLED = {"torch", "torchvision", "ultralytics", "numpy", "sweep", *sys.stdlib_module_names}


@dataclass(frozen=True)
class UserModule:
    file: Path
    name: str
    texts: dict[str, str]  # by path from the file's folder: its own first, then those that it imports from there
    beside: tuple[str, ...]  # the names in their absolute imports that mean some of those
    packages: tuple[str, ...]  # the other such names, but for what every installation has
    call: Call

    @property
    def sha256(self) -> str:
        """For one file and a call that format 1 would have made, this is format 1's hash."""
        own, *beside = self.texts.items()
        parts = [self.name, own[1], *(f"\0{path}\n{text}" for path, text in sorted(beside))]
        return hashlib.sha256(
            "\n".join(parts + ([] if self.call.is_plain else [f"\0{self.call}"])).encode()
        ).hexdigest()

    @property
    def title(self) -> str:
        """With what tells it from other calls of the same class."""
        return f"{self.file.name}:{self.name}" + (f"({self.call.constants})" if self.call.constants else "")


def read_module(text: str, *, with_ratio: bool, replacing: bool = False) -> UserModule:
    parts = USER_MODULE.fullmatch(text)
    assert parts
    file, name = Path(parts["file"]), parts["name"]
    texts, trees, is_beside = _with_imports(file)
    classes = [{node.name: node for node in tree.body if isinstance(node, ast.ClassDef)} for tree in trees]
    if name not in classes[0]:
        raise InputError(f"{file}: no class {name}. It defines: {', '.join(classes[0]) or 'no class'}.")
    known = {name: node for found in reversed(classes) for name, node in found.items()}
    call = bind(file, name, known, parts["call"], with_ratio=with_ratio, replacing=replacing)
    beside, packages = (tuple(sorted(top for top in is_beside if is_beside[top] == side)) for side in (True, False))
    return UserModule(file, name, texts, beside, packages, call)


def _with_imports(file: Path) -> tuple[dict[str, str], list[ast.Module], dict[str, bool]]:
    root, files, texts, trees = file.parent, [file], {}, []
    is_beside: dict[str, bool] = {}
    for current in files:
        text = texts[current.relative_to(root).as_posix()] = "\n".join(read_text(current, MAX_MODULE_MB).splitlines())
        try:
            trees.append(ast.parse(text, current))
        except SyntaxError as error:
            raise InputError(f"{current}:{error.lineno}: {error.msg}") from None
        for node in ast.walk(trees[-1]):
            if isinstance(node, ast.Import):
                wanted = [(root, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                if node.level > len(current.relative_to(root).parts):
                    raise InputError(
                        f"{current}:{node.lineno}: this imports from above {root}. Copy that file into it."
                    )
                folder = current.parents[node.level - 1] if node.level else root
                wanted = [(folder, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names]
            else:
                continue
            for folder, dotted in wanted:
                top, found = dotted.partition(".")[0], _files_for(folder, dotted)
                if not getattr(node, "level", 0):
                    if top in INSTALLED:
                        continue
                    found = [] if found == [current] else found  # timm.py does not mean itself by `import timm`
                    is_beside[top] = is_beside.get(top, False) or bool(found)
                files += [path for path in found if path not in files]
        if len(files) > MAX_FILES:
            raise InputError(f"{file}: it imports more than {MAX_FILES} files from beside it, which is the limit")
    return texts, trees, is_beside


def _files_for(folder: Path, dotted: str) -> list[Path]:
    found = []
    for part in dotted.split("."):
        folder /= part
        found += [path for path in (folder / "__init__.py", folder.with_name(f"{part}.py")) if path.is_file()][:1]
    return found
