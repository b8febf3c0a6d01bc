"""What may be done now, as opposed to what can be done."""
