"""Finds credentials: by a value's name, by its position in a known syntax, and by a token's own format. Anyone who
can make a program log can choose the text, so every search takes linear time: a repeat in a pattern is bounded,
or is possessive and starts only where its run of characters starts."""
