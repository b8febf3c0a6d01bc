-- The object's managedFields before the write, so that an undo can give each field back to its owner.
ALTER TABLE journal ADD COLUMN managed_fields json NOT NULL DEFAULT '[]';

-- When a notice named the alert as unconfirmed, so that an alert that flaps is reported once per cooldown.
ALTER TABLE alerts ADD COLUMN reported_at timestamptz;
CREATE INDEX ON alerts (cluster, namespace, reported_at) WHERE reported_at IS NOT NULL;
