-- Schema 6, the first that was released.

-- That release recorded six migrations, and would apply any of them that it found missing.
INSERT INTO migrations SELECT generate_series(1, 5);

CREATE TABLE identity (id text NOT NULL);
INSERT INTO identity VALUES (gen_random_uuid());

CREATE TABLE locks (
    cluster text NOT NULL,
    scope text NOT NULL,
    epoch bigint NOT NULL,
    holder text,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (cluster, scope)
);
CREATE SEQUENCE epochs;

-- '*' stands for every cluster or every scope.
CREATE TABLE halts (
    cluster text NOT NULL,
    scope text NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (cluster, scope)
);

-- While a drill is open, incidents in its namespace count as practice.
CREATE TABLE drills (
    id text PRIMARY KEY,
    cluster text NOT NULL,
    namespace text NOT NULL,
    -- Null until the drill ends, because the agent can read this database.
    problem text,
    started_at timestamptz NOT NULL DEFAULT now(),
    ends_at timestamptz NOT NULL,
    learns boolean NOT NULL DEFAULT false,
    stands_for text
);
CREATE INDEX ON drills (cluster, namespace, ends_at);
CREATE INDEX ON drills (ends_at);

CREATE TABLE incidents (
    id text PRIMARY KEY,
    cluster text NOT NULL,
    namespace text NOT NULL,
    key text NOT NULL,
    episode integer NOT NULL DEFAULT 1,
    outcome text NOT NULL,
    report json,
    opened_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    drill text REFERENCES drills,
    seen_at timestamptz,
    -- A real alert in a drill's namespace may be the drill's doing, so nothing is learnt from it.
    beside_drill boolean NOT NULL DEFAULT false,
    -- A branch is an incident of its own, so that nothing it does is written into its parent's record.
    parent text REFERENCES incidents,
    root text REFERENCES incidents,
    pruned_at timestamptz
);
CREATE INDEX ON incidents (cluster, namespace, key, updated_at);
CREATE INDEX ON incidents (updated_at) WHERE drill IS NULL;
CREATE INDEX ON incidents (opened_at, id);
CREATE INDEX ON incidents (cluster, namespace) WHERE outcome NOT IN ('healthy', 'resolved', 'unknown');
CREATE INDEX ON incidents (drill) WHERE drill IS NOT NULL;
CREATE INDEX ON incidents (root) WHERE root IS NOT NULL;

-- One run of the graph. Its id is the thread id of its checkpoints.
CREATE TABLE runs (
    id text PRIMARY KEY,
    cluster text NOT NULL,
    namespace text NOT NULL,
    by_hand boolean NOT NULL,
    config_path text,
    context text,
    incident text REFERENCES incidents,
    started_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz,
    unattended boolean NOT NULL DEFAULT false,
    -- Set only on a run that the service started. A command's run is a drill if its namespace has one open.
    drill text REFERENCES drills,
    pruned boolean NOT NULL DEFAULT false
);
CREATE INDEX ON runs (cluster, namespace) WHERE ended_at IS NULL;
CREATE INDEX ON runs (incident);
CREATE INDEX ON runs (ended_at) WHERE NOT pruned;

-- Documents are json, not jsonb, which refuses the NUL that a ConfigMap may hold and an undo must restore.
CREATE TABLE transactions (
    id text PRIMARY KEY,
    cluster text NOT NULL,
    namespace text NOT NULL,
    scope text NOT NULL,
    incident text NOT NULL REFERENCES incidents,
    state text NOT NULL,
    previews json NOT NULL,
    yardstick json,
    result json NOT NULL,
    holds_lease boolean NOT NULL,
    opened_at timestamptz NOT NULL DEFAULT now(),
    closed_at timestamptz
);
CREATE INDEX ON transactions (cluster, namespace, closed_at);
CREATE INDEX ON transactions (incident);
CREATE INDEX ON transactions (cluster) WHERE state = 'open' OR holds_lease;
CREATE INDEX ON transactions (closed_at);

CREATE TABLE proposals (
    id text PRIMARY KEY,
    run text NOT NULL REFERENCES runs,
    incident text NOT NULL REFERENCES incidents,
    episode integer NOT NULL,
    key text NOT NULL,
    state text NOT NULL,
    preview json NOT NULL,
    checkpoint text,
    decided_by text,
    answer text,
    note text NOT NULL DEFAULT '',
    transaction text REFERENCES transactions,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    grounds json,
    decided_at timestamptz,
    seen boolean NOT NULL DEFAULT true,
    reminded boolean NOT NULL DEFAULT false
);
CREATE INDEX ON proposals (incident);
CREATE INDEX ON proposals (expires_at) WHERE state IN ('pending', 'approved');
CREATE INDEX ON proposals (run);
CREATE INDEX ON proposals (created_at, id);
CREATE INDEX ON proposals (expires_at) WHERE state = 'expired' AND NOT seen;

CREATE TABLE journal (
    id text PRIMARY KEY,
    position bigint GENERATED ALWAYS AS IDENTITY,
    transaction text NOT NULL REFERENCES transactions,
    epoch bigint NOT NULL,
    state text NOT NULL,
    write json NOT NULL,
    inverse json NOT NULL,
    resource_version text NOT NULL,
    for_undo boolean NOT NULL,
    note text NOT NULL DEFAULT '',
    journaled_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON journal (transaction, position);

CREATE TABLE snapshots (
    cluster text NOT NULL,
    namespace text NOT NULL,
    namespace_uid text NOT NULL,
    snapshot json NOT NULL,
    PRIMARY KEY (cluster, namespace)
);

CREATE TABLE audit (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    incident text,
    subject text NOT NULL,
    event text NOT NULL,
    actor text NOT NULL,
    detail text NOT NULL
);
CREATE INDEX ON audit (incident, id);
CREATE INDEX ON audit (subject, at) WHERE incident IS NULL;

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the audit trail is append-only';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION refuse_change();

-- State changes that a notifier has yet to deliver.
CREATE TABLE outbox (
    audit bigint PRIMARY KEY REFERENCES audit,
    delivered_at timestamptz,
    -- An event without an incident may still belong to one cluster. Null sends it to every cluster's destinations.
    cluster text
);
CREATE INDEX ON outbox (audit) WHERE delivered_at IS NULL;

-- The cause that an agent named, and whether it was right. Confidence is null where it stated none.
CREATE TABLE calibration (
    id text PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    drill text REFERENCES drills,
    incident text REFERENCES incidents,
    agent text NOT NULL,
    cause text,
    confidence double precision CHECK (confidence BETWEEN 0 AND 1),
    -- As a person or the benchmark marked it.
    correct boolean,
    episode integer,
    finding json,
    -- As the repair's verdict showed.
    measured boolean,
    marked_by text
);
CREATE INDEX ON calibration (incident);
CREATE INDEX ON calibration (at);

-- Diagnoses that repeat the same cause within an episode count as one forecast.
CREATE VIEW forecasts AS
SELECT DISTINCT ON (incident, coalesce(episode::text, id), cause, coalesce(correct, measured)) * FROM calibration
ORDER BY incident, coalesce(episode::text, id), cause, coalesce(correct, measured), at;

-- Wherever `drill` is part of a key, it is '' outside a drill.
CREATE TABLE alerts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    cluster text NOT NULL,
    fingerprint text NOT NULL,
    starts_at timestamptz NOT NULL,
    status text NOT NULL,
    drill text NOT NULL,
    namespace text NOT NULL,
    labels json NOT NULL,
    annotations json NOT NULL,
    sender text NOT NULL,
    received_at timestamptz NOT NULL DEFAULT now(),
    state text NOT NULL DEFAULT 'received',
    note text NOT NULL DEFAULT '',
    workload text,
    incident text REFERENCES incidents,
    UNIQUE (cluster, fingerprint, drill, starts_at, status)
);
CREATE INDEX ON alerts (cluster, id) WHERE state = 'received';
CREATE INDEX ON alerts (cluster, namespace) WHERE state = 'queued';
CREATE INDEX ON alerts (namespace, id);
CREATE INDEX ON alerts (incident) WHERE incident IS NOT NULL;
CREATE INDEX ON alerts (received_at);

-- The service's queue. Asking again for what is queued raises `asked`, so a request that comes meanwhile is not lost.
CREATE TABLE jobs (
    cluster text NOT NULL,
    namespace text NOT NULL,
    kind text NOT NULL,
    subject text NOT NULL,
    actor text NOT NULL,
    asked bigint NOT NULL DEFAULT 1,
    failures integer NOT NULL DEFAULT 0,
    due_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (cluster, namespace, kind, subject)
);

CREATE TABLE services (
    id text PRIMARY KEY,
    cluster text NOT NULL,
    alive_until timestamptz NOT NULL
);

-- The state that the watcher last observed in each namespace.
CREATE TABLE sightings (
    cluster text NOT NULL,
    namespace text NOT NULL,
    sighting json NOT NULL,
    PRIMARY KEY (cluster, namespace)
);

CREATE TABLE failing (
    cluster text NOT NULL,
    namespace text NOT NULL,
    workload text NOT NULL,
    since timestamptz NOT NULL,
    PRIMARY KEY (cluster, namespace, workload)
);

CREATE TABLE storms (
    cluster text PRIMARY KEY,
    began_at timestamptz NOT NULL,
    raged_at timestamptz NOT NULL DEFAULT now()
);

-- With no incident, it covers the whole namespace. '*' stands for every cluster.
CREATE TABLE snoozes (
    cluster text NOT NULL,
    namespace text NOT NULL,
    incident text REFERENCES incidents,
    drill text,
    targets text[] NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL,
    until timestamptz NOT NULL
);
CREATE UNIQUE INDEX ON snoozes (cluster, namespace, coalesce(incident, ''));

-- Pages: notices that repeat until someone acknowledges them.
CREATE TABLE calls (
    incident text NOT NULL REFERENCES incidents,
    subject text NOT NULL,
    state text NOT NULL,
    reason text NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    told_at timestamptz NOT NULL DEFAULT now(),
    ended_by text,
    PRIMARY KEY (incident, subject, state)
);
CREATE INDEX ON calls (told_at) WHERE ended_by IS NULL;

-- One row for each action and target of a transaction. Breakers and autonomy are counted from these.
CREATE TABLE attempts (
    transaction text NOT NULL REFERENCES transactions,
    action text NOT NULL,
    target text NOT NULL,
    cluster text NOT NULL,
    namespace text NOT NULL,
    drill text NOT NULL,
    incident text NOT NULL REFERENCES incidents,
    episode integer NOT NULL,
    earns boolean NOT NULL,
    diagnosis text,
    effect text NOT NULL DEFAULT 'unjudged',
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (transaction, action, target)
);
CREATE INDEX ON attempts (cluster, namespace, target, drill, at);
CREATE INDEX ON attempts (cluster, namespace, action, at) WHERE earns;
CREATE INDEX ON attempts (incident);

CREATE TABLE breakers (
    id text PRIMARY KEY,
    cluster text NOT NULL,
    namespace text NOT NULL,
    target text NOT NULL,
    drill text NOT NULL,
    reason text NOT NULL,
    opened_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    reset_at timestamptz,
    reset_by text
);
CREATE UNIQUE INDEX ON breakers (cluster, namespace, target, drill) WHERE reset_at IS NULL;
CREATE INDEX ON breakers (cluster, namespace, target, drill, reset_at);

-- Only incidents after `counts_from` earn autonomy.
CREATE TABLE trust (
    cluster text NOT NULL,
    namespace text NOT NULL,
    action text NOT NULL,
    granted_by text,
    counts_from timestamptz,
    PRIMARY KEY (cluster, namespace, action)
);

-- Case memory. A case is a workload in a place, which is its namespace unless a drill stands for another.
CREATE TABLE occurrences (
    incident text NOT NULL REFERENCES incidents,
    episode integer NOT NULL,
    cluster text NOT NULL,
    place text NOT NULL,
    workload text NOT NULL,
    kind text NOT NULL,
    teaches boolean NOT NULL,
    symptoms json NOT NULL,
    confirmed json,
    refuted json,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (incident, episode)
);
CREATE INDEX ON occurrences (cluster, place, workload, kind);
CREATE INDEX ON occurrences (cluster, place, at) WHERE teaches;

CREATE TABLE resolutions (
    transaction text PRIMARY KEY REFERENCES transactions,
    incident text NOT NULL,
    episode integer NOT NULL,
    held boolean NOT NULL DEFAULT true,
    FOREIGN KEY (incident, episode) REFERENCES occurrences
);
CREATE INDEX ON resolutions (incident, episode);

-- A destination is sent only the events from after it was first configured.
CREATE TABLE destinations (
    name text PRIMARY KEY,
    cluster text NOT NULL,
    since timestamptz NOT NULL DEFAULT clock_timestamp(),
    served_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE deliveries (
    destination text NOT NULL REFERENCES destinations,
    audit bigint NOT NULL REFERENCES audit,
    thread text NOT NULL,
    tries integer NOT NULL DEFAULT 0,
    due_at timestamptz NOT NULL DEFAULT now(),
    error text NOT NULL DEFAULT '',
    delivered_at timestamptz,
    PRIMARY KEY (destination, audit)
);
CREATE INDEX ON deliveries (destination, thread, audit) WHERE delivered_at IS NULL;
CREATE INDEX ON deliveries (audit);

-- `reference` is the destination's id for a message, and is null until the message is known to have arrived.
CREATE TABLE messages (
    destination text NOT NULL REFERENCES destinations,
    key text NOT NULL,
    reference text,
    begun_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (destination, key)
);
CREATE INDEX ON messages (split_part(key, '/', 2));

-- Severity is null where it could not be measured.
CREATE TABLE severities (
    incident text NOT NULL REFERENCES incidents,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    severity double precision
);
CREATE INDEX ON severities (incident, at);

CREATE TABLE dependencies (
    incident text PRIMARY KEY REFERENCES incidents,
    graph json NOT NULL
);

-- `findings` and `heritage` are set when the branch starts. Until then its run counts as ended.
CREATE TABLE branches (
    id text PRIMARY KEY REFERENCES incidents,
    run text NOT NULL REFERENCES runs,
    parent_run text NOT NULL REFERENCES runs,
    checkpoint text NOT NULL,
    edit json NOT NULL,
    made_by text NOT NULL,
    authorised_by text,
    pins json NOT NULL DEFAULT '{}',
    pinned_by text,
    findings json,
    heritage json NOT NULL DEFAULT '{}',
    made_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at timestamptz
);

-- A person's decision on an effect that kept a branch from starting.
CREATE TABLE decisions (
    branch text NOT NULL REFERENCES branches,
    effect text NOT NULL,
    state text NOT NULL,
    actor text NOT NULL,
    PRIMARY KEY (branch, effect)
);

CREATE TABLE pauses (
    run text PRIMARY KEY REFERENCES runs,
    actor text NOT NULL,
    until timestamptz NOT NULL
);

-- `id` is a digest of the cookie, and `seal` needs the cookie to be checked, so these rows give away no credential.
CREATE TABLE sign_ins (
    id text PRIMARY KEY,
    seal text NOT NULL,
    -- A link is traded once for a cookie, and opens nothing itself.
    is_link boolean NOT NULL,
    notice text,
    expires_at timestamptz NOT NULL
);

CREATE TABLE sign_in_tries (
    address text PRIMARY KEY,
    tries integer NOT NULL DEFAULT 1,
    until timestamptz NOT NULL
);

-- The search index of incidents. Searches keep it up to date, so that no repair ever waits for it.
CREATE TABLE incident_words (
    incident text PRIMARY KEY,
    words text NOT NULL,
    last_event bigint NOT NULL,
    as_of timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON incident_words (last_event);
