"""The user's terminal, which a credential plugin and the display of progress both write to."""

import threading

TERMINAL = threading.RLock()
"""Held while something may ask the user a question, so that no line of progress is drawn over it."""
