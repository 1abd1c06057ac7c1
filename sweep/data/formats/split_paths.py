"""A split that a file names by its path: a folder of images, or a list of them. The path may be another machine's."""

import os
from pathlib import Path, PurePosixPath

from sweep.base.errors import InputError
from sweep.data.finding import read_list, walk
from sweep.data.rules import Rules


def resolve(item: str, root: str, here: Path) -> Path | None:
    """The first reading of a path that exists. The working directory plays no part."""
    item, root = (os.path.expanduser(text.replace("\\", "/")) for text in (item, root))
    parts = [part for part in PurePosixPath(item).parts if part not in ("..", "/")]
    # Roboflow writes ../train/images for a folder beside the file, and a neighbouring export must not win.
    beside = [here.joinpath(*parts)] if item.startswith("../") and not root else []
    candidates = [*beside, here / root / item, here / item, here / Path(root).name / item]
    if item.startswith(("/", "../")) or ":" in item[:2]:
        tails = (parts[start:] for start in range(len(parts)))
        candidates += [here.joinpath(*tail) for tail in tails if tail != ["images"]]
    if parts[:1] == ["data"]:  # CVAT and Darknet call the set's own folder so
        candidates.append(here.joinpath(*parts[1:]))
    return next((Path(os.path.normpath(path)) for path in candidates if os.path.exists(path)), None)


def images_of(path: Path, here: Path, rules: Rules) -> list[str]:
    if path.is_dir():
        return walk(path, rules.image_suffixes)
    if path.suffix.lower() != ".txt":
        raise InputError(f"{path}: a split must be a folder of images, or a .txt file that lists them")
    folders: dict[str, Path] = {}
    images = []
    for line in read_list(path):
        folder, _, name = line.replace("\\", "/").rpartition("/")
        if folder not in folders:
            moved = here / Path(folder).name
            found = resolve(folder, "", path.parent) or resolve(folder, "", here)
            folders[folder] = found or (moved if moved.is_dir() else path.parent / folder)
        images.append(f"{folders[folder]}{os.sep}{name}")
    return images
