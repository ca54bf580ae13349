ALTER TABLE secrets RENAME COLUMN sealed TO ciphertext;
ALTER TABLE secrets ADD COLUMN confinement TEXT NOT NULL DEFAULT '{}';

-- The lists are JSON. For allow_hosts, null is all that the project allows.
ALTER TABLE sandboxes ADD COLUMN network BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sandboxes ADD COLUMN allow_hosts TEXT NOT NULL DEFAULT 'null';
ALTER TABLE sandboxes ADD COLUMN blocked TEXT NOT NULL DEFAULT 'null';
ALTER TABLE processes ADD COLUMN blocked TEXT NOT NULL DEFAULT 'null';
ALTER TABLE jobs ADD COLUMN network BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE jobs ADD COLUMN allow_hosts TEXT NOT NULL DEFAULT 'null';
ALTER TABLE jobs ADD COLUMN blocked TEXT NOT NULL DEFAULT 'null';
ALTER TABLE jobs ADD COLUMN host_ref TEXT NOT NULL DEFAULT '';

CREATE TABLE ssh_hosts (
    id         TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id),
    name       TEXT NOT NULL,
    address    TEXT NOT NULL,
    user_name  TEXT NOT NULL,
    host_key   TEXT NOT NULL,
    secret     TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (project_id, name)
);

CREATE TABLE recipes (
    id         TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects (id),
    name       TEXT NOT NULL,
    body       TEXT NOT NULL, -- the recipe as the API shows it
    UNIQUE (project_id, name)
);
