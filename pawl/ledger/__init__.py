"""Everything Pawl stores, in PostgreSQL."""
