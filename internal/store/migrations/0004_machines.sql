ALTER TABLE sandboxes ADD COLUMN layer TEXT NOT NULL DEFAULT ''; -- of its image; empty for the host's
ALTER TABLE sandboxes ADD COLUMN snapshot_id TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN sudo BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sandboxes ADD COLUMN can_pause BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sandboxes ADD COLUMN auto_pause BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sandboxes ADD COLUMN paused_at BIGINT;
ALTER TABLE processes ADD COLUMN pty BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE workspaces ADD COLUMN host_folder TEXT NOT NULL DEFAULT '{}';

-- A layer is a folder in the state folder's layers. Several names can share one.
CREATE TABLE images (
    id         TEXT PRIMARY KEY,
    node       TEXT NOT NULL,
    name       TEXT NOT NULL,
    layer      TEXT NOT NULL,
    digest     TEXT NOT NULL,
    size_bytes BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (node, name)
);

-- A snapshot's id names its layer. A deleted one stays for as long as another, or a sandbox, lies on it.
CREATE TABLE snapshots (
    id         TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id),
    node       TEXT NOT NULL,
    name       TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    image      TEXT NOT NULL,
    layer      TEXT NOT NULL, -- of its image
    parent_id  TEXT NOT NULL,
    size_bytes BIGINT NOT NULL,
    deleted    BOOLEAN NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX snapshots_by_project ON snapshots (project_id, id);
