-- While a drill is open, what happens in its namespace is practice.
CREATE TABLE drills (
    id text PRIMARY KEY,
    cluster text NOT NULL,
    namespace text NOT NULL,
    -- Null until the drill ends, because the agent can read this database.
    problem text,
    started_at timestamptz NOT NULL DEFAULT now(),
    ends_at timestamptz NOT NULL
);
CREATE INDEX ON drills (cluster, namespace, ends_at);

ALTER TABLE incidents ADD COLUMN drill text REFERENCES drills;

-- What an agent said of a cause, and whether it was so. Confidence is null where it stated none.
CREATE TABLE calibration (
    id text PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    drill text REFERENCES drills,
    incident text REFERENCES incidents,
    agent text NOT NULL,
    cause text,
    confidence double precision CHECK (confidence BETWEEN 0 AND 1),
    correct boolean
);
