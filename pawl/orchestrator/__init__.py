"""The state machine. Only this package imports LangGraph."""
