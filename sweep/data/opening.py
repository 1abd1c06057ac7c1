"""From a path to an audited Dataset, whatever the format."""

import hashlib
import marshal
from dataclasses import astuple
from pathlib import Path

from sweep.base.files import cache_dir, digest
from sweep.config.schema import DEMO
from sweep.data.audit import audit, drop_unlabelled_test
from sweep.data.dataset import Dataset
from sweep.data.demo import demo_yaml
from sweep.data.formats.choice import locate
from sweep.data.leftovers import account_for_leftovers
from sweep.data.rules import Rules
from sweep.data.scan import OnProgress, recall, remember, scan_images, stamp

USUAL = Rules()


def open_dataset(data: str, rules: Rules = USUAL, on_progress: OnProgress = lambda done, total: None) -> Dataset:
    path = demo_yaml() if data == DEMO else Path(data).absolute()
    source = locate(path, rules)
    # The readers' own files count as inputs, so that a new release never trusts an old one's reading.
    inputs = [*source.inputs, *sorted(map(str, Path(__file__).parent.rglob("*.py")))]
    stamps = [stamp(file) for file in inputs]
    signature = hashlib.sha256(marshal.dumps((inputs, stamps, astuple(rules)), 2)).digest()
    cache = cache_dir() / "scans" / digest(str(path))[:24]
    file = cache / f"dataset-{rules.reading}.pickle"
    known = recall(file)
    if known and known[0] == signature and all(stamp(name) == then for name, then in known[1].items()):
        return known[2]
    listing = source.read()
    watched = {name: stamp(name) for name in account_for_leftovers(listing, source.folders, rules)}
    drop_unlabelled_test(listing)
    stamped = dict(zip(inputs, stamps, strict=True))
    to_scan = {e.image: stamped[e.image] for e in listing.entries if e.image in stamped and e.image != e.label_file}
    facts = scan_images(to_scan, cache / "facts.pickle", on_progress)
    dataset = audit(listing, facts, path=str(path), format=source.format, rules=rules)
    remember(file, (signature, watched, dataset))
    return dataset
