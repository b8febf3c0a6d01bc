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

CREATE TABLE incidents (
    id text PRIMARY KEY,
    cluster text NOT NULL,
    namespace text NOT NULL,
    key text NOT NULL,
    episode integer NOT NULL DEFAULT 1,
    outcome text NOT NULL,
    report json,
    opened_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON incidents (cluster, namespace, key, updated_at);

-- One pass through the graph. Its id is its checkpoints' thread id.
CREATE TABLE runs (
    id text PRIMARY KEY,
    cluster text NOT NULL,
    namespace text NOT NULL,
    by_hand boolean NOT NULL,
    config_path text,
    context text,
    incident text REFERENCES incidents,
    started_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz
);
CREATE INDEX ON runs (cluster, namespace) WHERE ended_at IS NULL;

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
    expires_at timestamptz NOT NULL
);
CREATE INDEX ON proposals (incident);
CREATE INDEX ON proposals (expires_at) WHERE state IN ('pending', 'approved');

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

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the audit trail is append-only';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION refuse_change();

-- State changes that a notifier has yet to deliver.
CREATE TABLE outbox (
    audit bigint PRIMARY KEY REFERENCES audit,
    delivered_at timestamptz
);
