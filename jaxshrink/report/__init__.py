"""What a run hands over: `result.json`, `report.md`, and the folder that holds them."""

from jaxshrink.report.folder import OutputFolder
from jaxshrink.report.markdown import report_markdown
from jaxshrink.report.privacy import scrubbed, shareable
from jaxshrink.report.result import (
    FORMAT,
    STATEMENT,
    Environment,
    Fields,
    Place,
    Result,
    Route,
    Size,
    Status,
)
