"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ConfigArgument = Annotated[Path | None, Argument(help="A YAML file, a bundled config's name, or a sweep's folder.")]
SweepFolder = Annotated[Path, Argument(metavar="DIR", help="A sweep's folder.")]
Data = Annotated[list[str] | None, Option(metavar="PATH", help="A dataset's file or folder, or demo. Repeatable.")]
From = Annotated[str | None, Option("--from", metavar="FILE", help="Train this very model further, gates and all.")]
Out = Annotated[str | None, Option(metavar="DIR", help="The sweep's folder.")]
Sizes = Annotated[str | None, Option(metavar="n,s,m", help="Model sizes.")]
Ratios = Annotated[str | None, Option(metavar="4,8,16,32", help="Reduction ratios.")]
Seeds = Annotated[str | None, Option(metavar="0,1,2", help="Seeds. A verdict needs two or more.")]
Epochs = Annotated[str | None, Option(metavar="N", help="Epochs for each run.")]
Imgsz = Annotated[str | None, Option(metavar="N", help="Image size in pixels.")]
BatchSize = Annotated[str | None, Option("--batch", metavar="N", help="Images in a batch.")]
Pretrained = Annotated[bool, Option("--pretrained", help="Start from the official weights.")]
MetricName = Annotated[str | None, Option(metavar="map|map50|...", help="The score that verdicts rest on.")]
Settle = Annotated[
    str | None,
    Option(metavar="GAIN", help="Add seeds until a gain is established, or this many points are out of reach."),
]
Budget = Annotated[str | None, Option(metavar="12h", help="Pause before this many GPU hours in all.")]
Device = Annotated[str | None, Option(metavar="auto|cpu|0|0,1", help="Where to train.")]
BackendName = Annotated[str | None, Option(metavar="local|slurm", help="What starts the workers.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out images whose file or labels have faults.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="SECTION.KEY=VALUE", help="Any key of a config.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
