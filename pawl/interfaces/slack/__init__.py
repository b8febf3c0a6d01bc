"""The Slack app. Each incident has a card with its status and buttons, and a thread of updates under the card.

A message can be posted twice if the app lacks its history scope, or if Slack stores a request that had timed out only
after Pawl has looked for it. The reply to a click does not survive a restart, but its outcome still reaches the card.
"""
