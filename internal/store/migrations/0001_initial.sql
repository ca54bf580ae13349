-- Every statement here runs on SQLite and on PostgreSQL.
-- Times are microseconds since 1970. Ids sort in order of creation.

-- +goose Up
CREATE TABLE projects (
    id         TEXT PRIMARY KEY,
    slot       INTEGER NOT NULL UNIQUE, -- picks its range of host ids
    created_at BIGINT NOT NULL
);

CREATE TABLE tokens (
    id         TEXT PRIMARY KEY,
    project_id TEXT REFERENCES projects (id), -- null for the admin's
    name       TEXT NOT NULL,
    hash       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
);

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

CREATE TABLE processes (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    id         TEXT NOT NULL,
    cmd        TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    reason     TEXT NOT NULL,
    exit_code  INTEGER NOT NULL,
    signal     INTEGER NOT NULL,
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
    request    TEXT NOT NULL, -- what to run, kept only while it is queued
    workspace  TEXT NOT NULL,
    metadata   TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    reason     TEXT NOT NULL,
    exit_code  INTEGER NOT NULL,
    signal     INTEGER NOT NULL,
    detail     TEXT NOT NULL,
    ended_at   BIGINT
);
CREATE INDEX jobs_by_project ON jobs (project_id, id);
CREATE INDEX jobs_live ON jobs (project_id, id) WHERE ended_at IS NULL;

CREATE TABLE idempotency_keys (
    project_id  TEXT NOT NULL REFERENCES projects (id),
    name        TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    object_id   TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (project_id, name)
);
