"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Region = Annotated[str | None, Option("--region", metavar="REGION", help="The AWS region.")]
Profile = Annotated[str | None, Option("--profile", metavar="NAME", help="The AWS profile.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Go ahead without asking.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
Out = Annotated[
    Path | None,
    Option("--out", metavar="DIR", help="Write report.html, report.md and result.json here."),
]
StoreLocation = Annotated[
    str | None,
    Option(
        "--store",
        envvar="AMIBISECT_STORE",
        metavar="DIR|URL",
        help="Where runs are kept: a folder, or s3://BUCKET/PREFIX. By default, your data folder.",
    ),
]
RunName = Annotated[
    str | None, Argument(metavar="RUN", help="A run's id. By default, the latest run.")
]
Redact = Annotated[
    list[str] | None,
    Option("--redact", metavar="REGEX", help="Also hide what matches this. Repeatable."),
]
NoRedact = Annotated[
    bool, Option("--no-redact", help="Leave account ids, addresses and secrets in the output.")
]
