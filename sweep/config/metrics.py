"""The scores of a run, by their names in CSV files."""

from dataclasses import dataclass

from sweep.config.catalog import Catalog


@dataclass(frozen=True)
class Metric:
    title: str
    is_by_size: bool = False  # those that are stand in the order small, medium, large


METRICS = Catalog(
    "metric",
    {
        "map": Metric("mAP50-95"),
        "map50": Metric("mAP50"),
        "map75": Metric("mAP75"),
        "ap_s": Metric("AP_S", is_by_size=True),
        "ap_m": Metric("AP_M", is_by_size=True),
        "ap_l": Metric("AP_L", is_by_size=True),
    },
)
SIZE_METRICS = tuple(name for name, metric in METRICS.items() if metric.is_by_size)
