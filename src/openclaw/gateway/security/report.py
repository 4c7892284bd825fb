"""All checks together."""

from msgspec import Struct

from openclaw import clock
from openclaw.config.loading import Config
from openclaw.engine import owner
from openclaw.errors import StoreError
from openclaw.gateway.security import channels, isolation, login, permissions
from openclaw.gateway.security.findings import SEVERITIES, Finding, Severity
from openclaw.gateway.security.senders import Senders


class AuditReport(Struct, omit_defaults=True):
    ts: int
    summary: dict[Severity, int]
    findings: list[Finding]  # the most severe first
    fix: permissions.Fixed | None = None


def make_report(config: Config, *, fix: bool) -> AuditReport:
    """With `fix`, the findings are those that remain."""
    fixed = permissions.tighten(config) if fix else None
    senders = Senders(config.settings, _recorded_owner(config))
    findings = [
        *login.check(config),
        *channels.check(config.settings, senders),
        *isolation.check(config, senders),
        *permissions.check(config),
    ]
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    summary = {level: sum(each.severity == level for each in findings) for level in SEVERITIES}
    return AuditReport(clock.now_ms(), summary, findings, fixed)


def _recorded_owner(config: Config) -> tuple[str, ...]:
    try:
        return owner.recorded_ids(config)
    except StoreError:
        return ()  # The config can be audited while its database is down.
