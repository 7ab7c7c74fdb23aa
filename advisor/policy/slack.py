"""The `slack` section."""

import re
from typing import Annotated

from pydantic import AfterValidator, model_validator

from advisor.policy.values import Address, Secret, Section, Several, TimeOfDay, Weekday


def _id_of(what: str, initials: str, where: str) -> AfterValidator:
    """Names can be changed and imitated, so only ids are taken."""

    def check(given: str) -> str:
        if not re.fullmatch(f"[{initials}][A-Z0-9]+", given):
            raise ValueError(f"this is not the id of {what}, such as {initials[0]}0123ABC; {where}")
        return given

    return AfterValidator(check)


ChannelId = Annotated[str, _id_of("a channel", "CG", "Slack shows it in the channel's details")]
MemberId = Annotated[str, _id_of("a user or a user group", "UWS", "copy it from the profile's menu in Slack")]


class DigestSection(Section):
    day: Weekday = "mon"
    """The day on which the weekly digest is sent."""
    at: TimeOfDay = "09:00"  # type: ignore[assignment]
    """The time, in the policy's time zone."""


class SlackSection(Section):
    channel: ChannelId | None = None
    """The id of the channel for proposals, announcements and the digest."""
    approvers: Several[MemberId] = ()
    """Ids of the users and user groups who may decide. With none, nobody can approve from Slack."""
    digest: DigestSection = DigestSection()
    """When the weekly digest is sent."""
    bot_token: Secret = Secret(env="SLACK_BOT_TOKEN")
    """The `xoxb-` token."""
    app_token: Secret = Secret(env="SLACK_APP_TOKEN")
    """The `xapp-` token, for Socket Mode."""
    webhook: Secret | None = None
    """The address of an incoming webhook, to get the digest with no bot. If given, the digest goes there."""
    api_url: Address = "https://slack.com/api"
    """Slack's Web API."""

    @model_validator(mode="after")
    def _somewhere_to_post(self) -> "SlackSection":
        if not self.channel and not self.webhook:
            raise ValueError("give a channel, or a webhook for the digest alone")
        return self
