"""The control loops of `pawl serve`. `manager.py` lists them all."""
