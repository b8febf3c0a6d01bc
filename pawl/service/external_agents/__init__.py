"""What an external agent can do over MCP. It can read and propose, and cannot approve."""
