"""Finds credentials: by the name that a value has, by its place in a known syntax, and by a token's own form.

Anyone who can make a program log can choose the text, so every search takes time in proportion to its length. A repeat
in a pattern is bounded, or is possessive and starts only where its run of characters starts.
"""

Span = tuple[int, int]
"""Where a credential starts and ends in a text."""
