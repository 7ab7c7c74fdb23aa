"""Why a tenant gets its advice, from history to target, as lines of text."""

from collections.abc import Iterable

from advisor.domain.plan import QUOTA_STAGE, Advice, Finding
from advisor.domain.units import count

_STAGES = (QUOTA_STAGE, "history", "demand", "forecast", "tier", "cap", "limits")


def explain_lines(advice: Advice, findings: Iterable[Finding] = ()) -> list[str]:
    """Of `findings`, those about this tenant are shown. The lines hold tenants' names, which are untrusted text."""
    tenant = advice.target.tenant
    title = f"{advice.name} ({tenant})" if advice.name else tenant
    lines = [f"{title}: {advice.target if advice.target.sets else 'no advice'}", advice.summary]
    sections = {stage: [reason.text for reason in advice.reasons if reason.stage == stage] for stage in _STAGES}
    sections["findings"] = [line for finding in findings for line in _about(tenant, finding, advice.summary)]
    sections["replay"] = [advice.replay.summary] if advice.replay else []
    sections["risk"] = [advice.risk] if advice.risk else []
    for heading, texts in sections.items():
        if texts:
            lines += ["", heading.capitalize(), *(f"  {text}" for text in texts)]
    return lines


def _about(tenant: str, finding: Finding, said: str) -> list[str]:
    if tenant in finding.victims:
        behind = finding.minutes_behind[finding.victims.index(tenant)] if finding.minutes_behind else 0
        harm = f"It falls up to {count(round(behind), 'minute')} behind" if behind >= 1 else "It is slowed"
        cause = f"{finding.principal} fills" if finding.principal else "the cluster runs out of"
        return [f"{harm} when {cause} {finding.direction}."]
    if finding.principal != tenant:
        return []
    lines = [*([] if finding.summary in said else [finding.summary]), *finding.evidence]
    if finding.blame is not None and finding.confidence is not None:
        lines.append(f"Its share of the blame is {finding.blame:.0%}, with a confidence of {finding.confidence:.2f}.")
    return lines
