"""The files besides the dataset that shape a run: models' YAML, pretrained weights and users' modules."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from sweep.base.errors import InputError
from sweep.config.changes import Network
from sweep.planning.blueprints import Blueprint
from sweep.planning.modules import UserModule
from sweep.planning.official import official_weights


@dataclass
class Sources:
    """Files by what stands for them in a spec. Texts travel with the job, so an edit cannot reach a run under way."""

    blueprints: dict[Network, Blueprint] = field(default_factory=dict)
    weights: dict[str, Path] = field(default_factory=dict)
    modules: dict[str, UserModule] = field(default_factory=dict)
    _hashes: dict[Path, str] = field(default_factory=dict)

    def add_weights(self, pretrained: bool | str, model: str) -> str:
        path = official_weights(model) if pretrained is True else Path(str(pretrained).replace("{model}", model))
        if path not in self._hashes:
            self._hashes[path] = file_sha256(path)
            self.weights[self._hashes[path]] = path
        return self._hashes[path]

    def add_module(self, module: UserModule) -> str:
        self.modules[sha256 := module.sha256] = module
        return sha256


def file_sha256(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"train.pretrained: {path}: {error.strerror}") from None
