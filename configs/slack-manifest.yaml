# Pawl's Slack app, for "Create New App", "From a manifest". docs/integrations.md has the steps.
display_information:
  name: Pawl
  description: An autonomous SRE for Kubernetes that keeps no change without a measured gain.
features:
  bot_user:
    display_name: Pawl
    always_online: false
oauth_config:
  scopes:
    bot:
      - chat:write
      # To find out whether a message arrived when Slack's answer did not: one for public channels, one for private.
      - channels:history
      - groups:history
      # To hear questions that mention Pawl.
      - app_mentions:read
settings:
  event_subscriptions:
    # For signed HTTP, give the same request_url as below.
    bot_events:
      - app_mention
  interactivity:
    is_enabled: true
    # For signed HTTP, give this URL and set socket_mode_enabled to false.
    # request_url: https://pawl.example.com/slack/events
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
