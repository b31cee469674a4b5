"""What a run hands over: `result.json`, `report.md`, and the folder that holds them."""

from jaxshrink.report.folder import OutputFolder
from jaxshrink.report.markdown import report_markdown
from jaxshrink.report.privacy import scrubbed
from jaxshrink.report.result import FORMAT, Environment, Place, Result, Route, Size, Status, count_tokens

__all__ = [
    "FORMAT", "Environment", "OutputFolder", "Place", "Result", "Route", "Size", "Status", "count_tokens",
    "report_markdown", "scrubbed",
]  # fmt: skip
