"""What `check` says of Slack: the tokens, the scopes, the channel and the approvers. It posts nothing."""

from collections.abc import Callable, Iterator

from advisor.domain.clock import Clock
from advisor.domain.diagnosis import Diagnosis
from advisor.domain.errors import AdvisorError
from advisor.domain.units import count
from advisor.policy.schema import Policy
from advisor.policy.slack import SlackSection
from advisor.policy.values import Secret
from advisor.slack.api import SlackApi

_SCOPES = {"chat:write", "commands", "files:write"}  # those that no harmless call can try out


def diagnose(policy: Policy, clock: Clock) -> Iterator[Diagnosis]:
    section = policy.slack
    if section is None:
        return
    if webhook := section.webhook:
        yield _guarded("slack webhook", lambda subject: _webhook(subject, webhook))
    if not (channel := section.channel):
        return
    yield (bot := _guarded("slack bot", lambda subject: _bot(subject, section)))
    if bot.state != "failed":
        yield _guarded("slack socket", lambda subject: _socket(subject, section))
        yield _guarded("slack channel", lambda subject: _channel(subject, section, channel, clock))
        yield _guarded("slack approvers", lambda subject: _approvers(subject, section, policy))


def _guarded(subject: str, check: Callable[[str], Diagnosis]) -> Diagnosis:
    try:
        return check(subject)
    except AdvisorError as error:
        return Diagnosis(subject, "failed", str(error))


def _webhook(subject: str, webhook: Secret) -> Diagnosis:
    if not webhook.read().startswith(("https://", "http://")):
        return Diagnosis(subject, "failed", "The secret is not an address.", "Copy it from Incoming Webhooks.")
    return Diagnosis(subject, "ok", "Its address is set. It was not tried, since that would post.")


def _bot(subject: str, section: SlackSection) -> Diagnosis:
    name, workspace, scopes = SlackApi(section).identity()
    if missing := sorted(_SCOPES - scopes):
        fix = "Give the app the scopes in deploy/slack-manifest.yaml, and install it again."
        return Diagnosis(subject, "failed", f"{name} lacks {', '.join(missing)}.", fix)
    return Diagnosis(subject, "ok", f"Signed in to {workspace} as {name}.")


def _socket(subject: str, section: SlackSection) -> Diagnosis:
    SlackApi(section).socket_address()  # left unopened, or it would take clicks from a running daemon
    return Diagnosis(subject, "ok", "The app token may open a Socket Mode connection.")


def _channel(subject: str, section: SlackSection, channel: str, clock: Clock) -> Diagnosis:
    SlackApi(section).find(channel, "no such key", clock.now())
    return Diagnosis(subject, "ok", f"The bot is in {channel}, and can read it.")


def _approvers(subject: str, section: SlackSection, policy: Policy) -> Diagnosis:
    api = SlackApi(section)
    people = {user for one in section.approvers for user in (api.members(one) if one.startswith("S") else [one])}
    fix = "Add ids of users or user groups to slack.approvers."
    if not people:
        return Diagnosis(subject, "warning", "There are none, so nobody can decide from Slack.", fix)
    if len(people) == 1 and policy.guardrails.two_approvers:
        return Diagnosis(subject, "warning", "There is only one, but some changes need two.", fix)
    return Diagnosis(subject, "ok", f"{count(len(people), 'user')} may decide.")
