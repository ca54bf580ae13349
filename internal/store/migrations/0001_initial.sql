-- Keep to the SQL that SQLite and PostgreSQL share.
-- Times are microseconds since 1970. Ids sort in order of creation.

CREATE TABLE projects (
    id         TEXT PRIMARY KEY,
    serial     TEXT NOT NULL, -- sorts in order of creation, since id is a name
    slot       INTEGER NOT NULL UNIQUE, -- picks its range of host ids
    defaults   TEXT NOT NULL,
    limits     TEXT NOT NULL,
    network    TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE tokens (
    id         TEXT PRIMARY KEY,
    project_id TEXT REFERENCES projects (id), -- null for the admin's
    name       TEXT NOT NULL,
    hash       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT
);

CREATE TABLE grants (
    project_id TEXT NOT NULL REFERENCES projects (id),
    name       TEXT NOT NULL,
    use_limit  BIGINT, -- null if unlimited, and then uses are not counted
    period     TEXT NOT NULL,
    secrets    TEXT NOT NULL, -- a JSON list of patterns, or null for all
    expires_at BIGINT,
    used       BIGINT NOT NULL,
    used_since BIGINT NOT NULL, -- the start of the period that used is of
    PRIMARY KEY (project_id, name)
);

-- Its one row tells whether a master key is the right one.
CREATE TABLE vault (
    id        INTEGER PRIMARY KEY CHECK (id = 1),
    key_check TEXT NOT NULL
);

CREATE TABLE secrets (
    id         TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id),
    name       TEXT NOT NULL,
    sealed     TEXT NOT NULL, -- nonce and ciphertext, in base64
    masked     BOOLEAN NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (project_id, name)
);

-- Periods of retention, as last given. A server that is given none must not fall back on shorter ones.
CREATE TABLE retention (
    name    TEXT PRIMARY KEY,
    seconds BIGINT NOT NULL
);

-- An event outlives its project. Its id holds its time.
CREATE TABLE events (
    id         TEXT PRIMARY KEY,
    project_id TEXT NOT NULL,
    kind       TEXT NOT NULL,
    token_id   TEXT NOT NULL,
    subject_id TEXT NOT NULL, -- a sandbox, a job or a session, if any
    body       TEXT NOT NULL  -- the event as the API shows it
);
CREATE INDEX events_by_project ON events (project_id, id);
CREATE INDEX events_by_subject ON events (subject_id, id);

CREATE TABLE workspaces (
    id         TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id),
    name       TEXT NOT NULL,
    node       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (project_id, name)
);

CREATE TABLE sandboxes (
    id              TEXT PRIMARY KEY,
    project_id      TEXT NOT NULL REFERENCES projects (id),
    node            TEXT NOT NULL,
    jail            TEXT NOT NULL,
    state           TEXT NOT NULL,
    end_reason      TEXT NOT NULL,
    image           TEXT NOT NULL,
    workspace       TEXT NOT NULL,
    metadata        TEXT NOT NULL,
    root_user       BOOLEAN NOT NULL,
    writable_system BOOLEAN NOT NULL,
    renew           BOOLEAN NOT NULL,
    timeout_s       INTEGER NOT NULL,
    created_by      TEXT NOT NULL,
    created_at      BIGINT NOT NULL,
    timeout_at      BIGINT NOT NULL,
    ended_at        BIGINT
);
CREATE INDEX sandboxes_by_project ON sandboxes (project_id, id);
CREATE INDEX sandboxes_live ON sandboxes (project_id, id) WHERE ended_at IS NULL;
CREATE INDEX sandboxes_ended ON sandboxes (project_id, state, id) WHERE ended_at IS NOT NULL;

-- An index of sandboxes.metadata. A digest is of a project, and of a label's name and value.
CREATE TABLE sandbox_labels (
    owner  TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    digest BIGINT NOT NULL
);
CREATE INDEX sandbox_labels_by_owner ON sandbox_labels (owner);
CREATE INDEX sandbox_labels_by_digest ON sandbox_labels (digest, owner);

CREATE TABLE processes (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    id         TEXT NOT NULL,
    cmd        TEXT NOT NULL,
    created_by TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    reason     TEXT NOT NULL,
    exit_code  INTEGER NOT NULL,
    signal     INTEGER NOT NULL,
    printed    BIGINT NOT NULL, -- bytes of output at its end
    ended_at   BIGINT,
    PRIMARY KEY (sandbox_id, id)
);
CREATE INDEX processes_live ON processes (sandbox_id, id) WHERE ended_at IS NULL;

CREATE TABLE jobs (
    id         TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id),
    node       TEXT NOT NULL,
    jail       TEXT NOT NULL,
    status     TEXT NOT NULL,
    command    TEXT NOT NULL,
    request    TEXT NOT NULL, -- what to run, from when it is queued until its end
    workspace  TEXT NOT NULL,
    metadata   TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    reason     TEXT NOT NULL,
    exit_code  INTEGER NOT NULL,
    signal     INTEGER NOT NULL,
    printed    BIGINT NOT NULL, -- bytes of output at its end
    detail     TEXT NOT NULL,
    ended_at   BIGINT
);
CREATE INDEX jobs_by_project ON jobs (project_id, id);
CREATE INDEX jobs_live ON jobs (project_id, id) WHERE ended_at IS NULL;
CREATE INDEX jobs_ended ON jobs (project_id, status, id) WHERE ended_at IS NOT NULL;

CREATE TABLE job_labels (
    owner  TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    digest BIGINT NOT NULL
);
CREATE INDEX job_labels_by_owner ON job_labels (owner);
CREATE INDEX job_labels_by_digest ON job_labels (digest, owner);

CREATE TABLE idempotency_keys (
    project_id  TEXT NOT NULL REFERENCES projects (id),
    name        TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    object_id   TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (project_id, name)
);
