"""The actions, by what they change. Their docstrings are shown to users and models."""
