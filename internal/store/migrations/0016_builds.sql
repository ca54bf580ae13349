-- A folder in the state folder's layers that a project's build has made: a step, a context or a cache mount.
CREATE TABLE built_layers (
    name       TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    node       TEXT NOT NULL,
    cache_key  TEXT NOT NULL, -- empty if no build is to find it
    size_bytes BIGINT NOT NULL,
    used_at    BIGINT NOT NULL
);
CREATE INDEX built_layers_by_key ON built_layers (project_id, cache_key, name);

CREATE TABLE built_images (
    id         TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    node       TEXT NOT NULL,
    name       TEXT NOT NULL,
    layer      TEXT NOT NULL,
    size_bytes BIGINT NOT NULL,
    job_id     TEXT NOT NULL,
    labels     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (project_id, name)
);

-- What it builds, as JSON.
ALTER TABLE jobs ADD COLUMN build TEXT NOT NULL DEFAULT 'null';
ALTER TABLE sandboxes ADD COLUMN entrypoint BOOLEAN NOT NULL DEFAULT FALSE;
