"""Geometry for the SVG in `templates/drawings.html`. Only templates make markup, so all of it is escaped."""
