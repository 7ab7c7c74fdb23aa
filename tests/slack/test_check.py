"""What `check` and the policy say of a Slack app that is set up wrongly."""

import pytest

from advisor.checks.slack import diagnose
from advisor.domain.errors import InputError
from tests.support.slack_desk import ANN

pytestmark = pytest.mark.slack


def problems(desk):
    return {d.subject: f"{d.state}: {d.detail}" for d in diagnose(desk.policy, desk.clock) if d.state != "ok"}


def test_the_manifest_grants_all_that_is_needed(desk, slack):
    found = list(diagnose(desk.policy, desk.clock))
    assert [diagnosis.state for diagnosis in found] == ["ok"] * 4
    assert found[-1].detail == "2 users may decide."
    assert slack.posted == []


@pytest.mark.parametrize(
    ("settings", "subject", "said"),
    [
        ({"channel": "C0OTHER"}, "slack channel", "invite the bot"),
        ({"approvers": ["S0TYPO"]}, "slack approvers", "Check the ids in slack.approvers."),
        ({"approvers": []}, "slack approvers", "warning: There are none"),
        ({"approvers": [ANN], "two_approvers": "cuts"}, "slack approvers", "some changes need two"),
        ({"bot_token": {"env": "SLACK_APP_TOKEN"}}, "slack bot", "starts with xoxb-"),
        ({"app_token": {"env": "SLACK_UNSET"}}, "slack socket", "slack.app_token is not set"),
        ({"webhook": {"env": "SLACK_BOT_TOKEN"}}, "slack webhook", "not an address"),
    ],
)
def test_each_mistake_is_named(desk, settings, subject, said):
    desk.configure(**settings)
    ((found, detail),) = problems(desk).items()
    assert found == subject
    assert said in detail


def test_a_missing_scope_is_named(desk, slack):
    slack.scopes.remove("files:write")
    assert problems(desk) == {"slack bot": "failed: quota-advisor lacks files:write."}


@pytest.mark.parametrize("settings", [{"channel": "#quotas"}, {"approvers": ["@ann"]}])
def test_the_policy_takes_ids_and_not_names(desk, settings):
    with pytest.raises(InputError, match="is not the id of"):
        desk.configure(**settings)
