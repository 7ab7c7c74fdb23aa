# Paste this into "Create New App", "From a manifest", at https://api.slack.com/apps. See docs/slack.md.
# Each daemon needs an app of its own, with its own name and slash command.
display_information:
  name: Quota Advisor
  description: Proposes Kafka quotas, and applies those that you approve
features:
  bot_user:
    display_name: quota-advisor
  slash_commands:
    - command: /quota
      description: See, request and release Kafka quotas
      usage_hint: status | explain TENANT | request TENANT TIER [for 4h] | pause | resume | release TENANT
      should_escape: false
oauth_config:
  scopes:
    bot:
      - chat:write        # post and edit its messages
      - commands          # /quota
      - files:write       # charts, lists and patches
      - usergroups:read   # who is in an approvers' group
      - channels:history  # whether a message arrived, when Slack's reply was lost
      - groups:history    # the same, in a private channel
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  token_rotation_enabled: false
