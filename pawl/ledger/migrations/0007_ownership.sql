-- The object's managedFields before the write, so that an undo can give each field back to its owner.
ALTER TABLE journal ADD COLUMN managed_fields json NOT NULL DEFAULT '[]';
