"""All checks together."""

from msgspec import Struct

from openclaw import clock
from openclaw.config.loading import Config
from openclaw.engine import owner, pairing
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
    senders = _senders(config)
    findings = [
        *login.check(config),
        *channels.check(config.settings, senders),
        *isolation.check(config, senders),
        *permissions.check(config),
    ]
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    summary = {level: sum(each.severity == level for each in findings) for level in SEVERITIES}
    return AuditReport(clock.now_ms(), summary, findings, fixed)


def _senders(config: Config) -> Senders:
    try:
        return Senders(config.settings, owner.recorded_ids(config), pairing.approved_in(config))
    except StoreError:
        return Senders(config.settings)  # The config can be audited while its database is down.
