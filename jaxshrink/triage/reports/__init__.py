"""Find the code, the error, the versions and the platform in a bug report."""

from jaxshrink.triage.reports.claims import Claims, read_claims
from jaxshrink.triage.reports.formats import Report, read_reports
from jaxshrink.triage.reports.programs import ReportedCode, find_programs


def understand(report: Report, packages: frozenset[str]) -> tuple[Claims, list[ReportedCode]]:
    return read_claims(report, packages), find_programs(report)
