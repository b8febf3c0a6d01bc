"""The Slack app. Each incident has a card with its status and buttons, and a thread of updates under the card."""
