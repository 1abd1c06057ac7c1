"""The datasets' counts, and what their audit found."""

from sweep.report.collect import Sweep
from sweep.report.document import Block, Bullets, Table
from sweep.store.records import Audit


def data_sections(sweep: Sweep) -> list[Block]:
    names = {run.spec.dataset: run.extra_axes.get("dataset") for run in sweep.manifest.runs}
    return [block for data in sweep.manifest.datasets for block in _data_section(data, names.get(data.fingerprint))]


def _data_section(data: Audit, name: str | None) -> list[Block]:
    title = f"{name}: " if name else ""
    splits = [
        [name, *(f"{n:,}" for n in (s.images, s.background, sum(s.by_size), *s.by_size, sum(s.crowd_by_size)))]
        for name, s in data.splits.items()
    ]
    classes = [
        [name, str(i), *(f"{s.by_class[i]:,}" for s in data.splits.values())] for i, name in enumerate(data.names)
    ]
    header = ["Split", "Images", "Without boxes", "Boxes", "Small", "Medium", "Large", "Of them ignored"]
    return [
        f"{title}{data.format} format, fingerprint {data.fingerprint[:12]}. Small is under 32×32 pixels of the "
        "original image, and large from 96×96. Crowd regions and VOC's difficult objects are ignored in training and "
        "scoring.",
        Table(f"{title}Images and boxes", header, splits),
        Table(f"{title}Boxes by class", ["Class", "Number", *data.splits], classes),
        Bullets(data.notes or ["The audit found nothing to mend or to warn of."]),
    ]
