-- The object's managedFields before the write, so that an undo can give each field back to its owner.
ALTER TABLE journal ADD COLUMN managed_fields json NOT NULL DEFAULT '[]';

-- When a notice named the alert as unconfirmed, so that an alert that flaps is reported once per cooldown.
ALTER TABLE alerts ADD COLUMN reported_at timestamptz;
CREATE INDEX ON alerts (cluster, namespace, reported_at) WHERE reported_at IS NOT NULL;

-- The change's class of risk, by which track records are pooled.
ALTER TABLE attempts ADD COLUMN risk text NOT NULL DEFAULT 'routine';
UPDATE attempts SET risk = 'guarded'
WHERE action IN ('k8s.evict', 'k8s.restart', 'k8s.runbook', 'k8s.uncordon', 'k8s.volume_release');

-- Times are seconds since the epoch, by the clock of the process that read the cluster.
CREATE TABLE histories (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    cluster text NOT NULL,
    namespace text NOT NULL,
    namespace_uid text NOT NULL,
    read_at double precision NOT NULL,
    recordings bigint NOT NULL DEFAULT 0,
    UNIQUE (cluster, namespace, namespace_uid)
);

CREATE TABLE versions (
    history bigint NOT NULL REFERENCES histories ON DELETE CASCADE,
    kind text NOT NULL,
    namespace text NOT NULL,
    name text NOT NULL,
    number integer NOT NULL,
    object json,
    size integer NOT NULL GENERATED ALWAYS AS (coalesce(octet_length(object::text), 0)) STORED,
    seen_at double precision NOT NULL,
    not_before double precision NOT NULL DEFAULT 0,
    written_at double precision NOT NULL DEFAULT 0,
    revision bigint,
    rolled_out_at double precision,
    rebuilt boolean NOT NULL DEFAULT false,
    healthy_at double precision,
    good_at double precision,
    failing_at double precision,
    PRIMARY KEY (history, kind, name, number)
);

-- Each object of a snapshot becomes a good version. PostgreSQL's JSON operators refuse a NUL, which a ConfigMap may
-- hold, so it is swapped for a marker and back.
WITH old AS MATERIALIZED (
    SELECT cluster, namespace, namespace_uid, replace(snapshot::text, E'\\u0000', E'\\u0001NUL\\u0001')::json AS snapshot
    FROM snapshots
), made AS (
    INSERT INTO histories (cluster, namespace, namespace_uid, read_at)
    SELECT cluster, namespace, namespace_uid, (snapshot ->> 'taken_at')::double precision FROM old
    RETURNING id, cluster, namespace, read_at
), parts AS MATERIALIZED (
    SELECT id, namespace, read_at, (snapshot -> 'held_back')::jsonb AS held_back, snapshot -> 'objects' AS objects
    FROM made JOIN old USING (cluster, namespace)
)
INSERT INTO versions (history, kind, namespace, name, number, object, seen_at, healthy_at, good_at)
SELECT id, kind, namespace, name, 1, replace(object::text, E'\\u0001NUL\\u0001', E'\\u0000')::json, at, at, at
FROM parts, json_array_elements(objects) AS object,
    LATERAL (SELECT object ->> 'kind' AS kind, object -> 'metadata' ->> 'name' AS name) AS named,
    LATERAL (SELECT coalesce((held_back ->> (lower(kind) || '/' || name))::double precision, read_at) AS at) AS dated;
DROP TABLE snapshots;
