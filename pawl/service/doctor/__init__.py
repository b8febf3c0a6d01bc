"""`pawl doctor`: tries everything that Pawl depends on, changes none of it, and says how to fix what fails."""
