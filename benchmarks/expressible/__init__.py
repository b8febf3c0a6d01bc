"""Shows that a model's limits cost it no repair: each reference repair can be expressed through the model's loop."""
