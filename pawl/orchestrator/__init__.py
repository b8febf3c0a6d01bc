"""The state machine of a run, as a LangGraph graph. `graph.py` shows all of it."""

import os

# LangGraph reads this when it is imported. Without it, a checkpoint could name any class to be instantiated.
os.environ["LANGGRAPH_STRICT_MSGPACK"] = "true"
