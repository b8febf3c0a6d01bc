"""The graph's nodes. Each takes the session and the state, and returns the state with the edge to follow."""
