"""`openclaw security`."""

from collections.abc import Iterator

import click

from openclaw.cli import terminal
from openclaw.cli.options import flag, json_option, load_config
from openclaw.gateway.security.permissions import Fixed
from openclaw.gateway.security.report import AuditReport, make_report


@click.group()
def security() -> None:
    """Find out who can read or write what.

    \b
    Example:
      openclaw security audit
    """


@security.command()
@flag("--fix", help="First close the files that other users can open.")
@flag("--deep", expose_value=False, help="Accepted; every check always runs.")
@json_option
def audit(fix: bool, as_json: bool) -> None:
    """Check the config and the file modes, and print a cure for each finding.

    It exits 0 whatever it finds, and never changes the config.

    \b
    Example:
      openclaw security audit --fix
    """
    report = make_report(load_config(), fix=fix)
    terminal.print_result(as_json, report, _lines(report))


def _lines(report: AuditReport) -> Iterator[str]:
    if report.fix is not None:
        yield from _fix_lines(report.fix)
    yield "Findings: " + ", ".join(f"{count} {level}" for level, count in report.summary.items())
    for finding in report.findings:
        yield ""
        yield f"{finding.severity.upper()} {finding.check_id}: {finding.title}"
        yield f"  {finding.detail}"
        yield f"  Fix: {finding.remediation}"


def _fix_lines(fixed: Fixed) -> Iterator[str]:
    yield from (f"Changed {each.path} from {each.before} to {each.after}" for each in fixed.changed)
    yield from (f"Left {each.path} as it is: {each.reason}" for each in fixed.skipped)
    if not (fixed.changed or fixed.skipped):
        yield "No file mode needed a change."
