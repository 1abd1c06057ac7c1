"""The files besides the dataset that shape a run: pretrained weights and users' attention modules."""

import ast
import hashlib
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path

from sweep.base.errors import InputError
from sweep.base.files import cache_dir, read_text, write_atomically

OFFICIAL_WEIGHTS = "https://github.com/ultralytics/assets/releases/download/v8.4.0"
RATIO_NAMES = ("ratio", "reduction", "reduction_ratio", "r")
MAX_MODULE_MB = 2


@dataclass(frozen=True)
class UserModule:
    """The source travels with the job, so an edit during a sweep cannot reach a run that has the old id."""

    file: Path
    name: str
    source: str
    ratio_argument: str | None

    @property
    def sha256(self) -> str:
        return hashlib.sha256(f"{self.name}\n{self.source}".encode()).hexdigest()


@dataclass
class Sources:
    """Files by the hash that stands for them in a spec."""

    weights: dict[str, Path] = field(default_factory=dict)
    modules: dict[str, UserModule] = field(default_factory=dict)
    _hashes: dict[Path, str] = field(default_factory=dict)

    def add_weights(self, pretrained: bool | str, model: str) -> str:
        path = _official(model) if pretrained is True else Path(str(pretrained).replace("{model}", model))
        if path not in self._hashes:
            self._hashes[path] = file_sha256(path)
            self.weights[self._hashes[path]] = path
        return self._hashes[path]

    def add_module(self, attention: str) -> UserModule:
        file, _, name = attention.rpartition(":")
        source = "\n".join(read_text(file, MAX_MODULE_MB).splitlines())
        module = UserModule(Path(file), name, source, _ratio_argument(source, file, name))
        self.modules[module.sha256] = module
        return module


def file_sha256(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"train.pretrained: {path}: {error.strerror}") from None


def _official(model: str) -> Path:
    path = cache_dir() / "weights" / f"{model}.pt"
    if not path.exists():
        url = f"{OFFICIAL_WEIGHTS}/{path.name}"
        try:
            with urllib.request.urlopen(url, timeout=30) as response:
                write_atomically(path, response.read())
        except OSError as error:
            raise InputError(
                f"train.pretrained: cannot download {url}: {error}. Copy that file to {path}, or give its path."
            ) from None
    return path


def _ratio_argument(source: str, file: str, name: str) -> str | None:
    """Read off the syntax, so that planning never runs the user's code."""
    try:
        classes = {node.name: node for node in ast.parse(source, file).body if isinstance(node, ast.ClassDef)}
    except SyntaxError as error:
        raise InputError(f"{file}:{error.lineno}: {error.msg}") from None
    if name not in classes:
        raise InputError(f"{file}: no class {name}. It defines: {', '.join(classes) or 'no class'}.")
    lineage = [classes.pop(name)]
    for node in lineage:
        for member in node.body:
            if isinstance(member, ast.FunctionDef) and member.name == "__init__":
                after_channels = [argument.arg for argument in member.args.args[2:]]
                required = after_channels[: max(len(after_channels) - len(member.args.defaults), 0)]
                keywords = [argument.arg for argument in member.args.kwonlyargs]
                named = [argument for argument in after_channels + keywords if argument in RATIO_NAMES]
                return next(iter(named + required), None)
        lineage += [classes.pop(base) for base in map(ast.unparse, node.bases) if base in classes]
    return None
