"""The `slack` section."""

from pydantic import model_validator

from advisor.policy.values import Address, Secret, Section, Several, TimeOfDay, Weekday


class DigestSection(Section):
    day: Weekday = "mon"
    """The day on which the weekly digest is sent."""
    at: TimeOfDay = "09:00"  # type: ignore[assignment]
    """The time, in the policy's time zone."""


class SlackSection(Section):
    channel: str | None = None
    """The id of the channel for proposals, announcements and the digest."""
    approvers: Several[str] = ()
    """Ids of the users and user groups who may decide. With none, nobody can approve from Slack."""
    digest: DigestSection = DigestSection()
    """When the weekly digest is sent."""
    bot_token: Secret = Secret(env="SLACK_BOT_TOKEN")
    """The `xoxb-` token."""
    app_token: Secret = Secret(env="SLACK_APP_TOKEN")
    """The `xapp-` token, for Socket Mode."""
    webhook: Secret | None = None
    """The address of an incoming webhook, to get the digest with no bot."""
    api_url: Address = "https://slack.com/api"
    """Slack's Web API."""

    @model_validator(mode="after")
    def _somewhere_to_post(self) -> "SlackSection":
        if not self.channel and not self.webhook:
            raise ValueError("give a channel, or a webhook for the digest alone")
        return self
