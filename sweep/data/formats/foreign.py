"""Formats that ca-sweep does not read, known well enough to refuse them by name."""

import re
from pathlib import Path

from sweep.base.errors import InputError
from sweep.data.finding import head, walk

MOST_FILES = 200  # that are looked into
EXPORT = "Export the set as YOLO, COCO or Pascal VOC, or convert it with a tool such as Datumaro"
NDJSON = (
    'Convert it, and give the data.yaml that this makes: python -c "import asyncio, ultralytics.data.converter as c; '
    "print(asyncio.run(c.convert_ndjson_to_yolo('set.ndjson')))\""
)
# name -> its files' suffixes, what their beginning holds, and the way out
FORMATS: dict[str, tuple[tuple[str, ...], bytes, str]] = {
    "Ultralytics' NDJSON": ((".ndjson", ".jsonl"), rb'"type"\s*:\s*"dataset"', NDJSON),
    "Label Studio's JSON": (
        (".json",),
        rb'\A\[.*"(from_name|rectanglelabels|polygonlabels)"',
        "Export the project as YOLO with images, or as COCO",
    ),
    "CreateML's JSON": ((".json",), rb'\A\[.*"coordinates"', EXPORT),
    "VIA's JSON": ((".json",), rb'"shape_attributes"', "Export the annotations as COCO"),
    "Supervisely's JSON": ((".json",), rb'"classTitle"', EXPORT),
    "Datumaro's JSON": ((".json",), rb'"dm_format_version"|"label_id"\s*:.*"z_order"', EXPORT),
    "CVAT for video": ((".xml",), rb"<track\s", "Export the task as CVAT for images 1.1"),
    "LabelMe's XML": ((".xml",), rb"\A(?!.*<bndbox).*<polygon>.*<pt\b", EXPORT),
    "DOTA's text": ((".txt",), rb"(?m)^([-\d.]+ ){8}[A-Za-z]", EXPORT),
    "KITTI's text": ((".txt",), rb"\A[A-Za-z]\w*( [-\d.]+){14}", EXPORT),
    "text with commas, such as VisDrone's": ((".txt",), rb"\A(\S+ )?(-?\d+,){4}", EXPORT),
    "CSV": ((".csv",), rb"(?i)x_?min|bbox|\.(jpe?g|png)\b", EXPORT),
    "TFRecord": ((".tfrecord", ".record"), rb"", EXPORT),
    "Parquet": ((".parquet",), rb"", EXPORT),
    "an archive": ((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), rb"", "Unpack it, and give its folder"),
}


def format_of(file: Path | str, start: bytes) -> str | None:
    for name, (suffixes, mark, _) in FORMATS.items():
        if str(file).lower().endswith(suffixes) and re.search(mark, start[:8192], re.DOTALL):
            return name
    return None


def refuse_by_name(path: Path) -> None:
    suffixes = tuple(suffix for found, *_ in FORMATS.values() for suffix in found)
    for file in walk(path, suffixes)[:MOST_FILES] if path.is_dir() else [str(path)]:
        if name := format_of(file, head(file)):
            raise refusal(file, name)


def refusal(file: Path | str, name: str) -> InputError:
    return InputError(f"{file}: this is {name}, which ca-sweep does not read. {FORMATS[name][2]}")
