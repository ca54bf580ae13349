-- What is kept under the master key, apart from the secrets themselves.
CREATE TABLE sealed (
    owner      TEXT NOT NULL, -- the id of a workspace, snapshot, sandbox or job, or the path of a folder of the host
    kind       TEXT NOT NULL,
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    node       TEXT NOT NULL,
    ciphertext TEXT NOT NULL, -- empty once the vault has been reset
    PRIMARY KEY (owner, kind, project_id, node)
);

-- The nodes that have given masks to the workspaces, snapshots and sandboxes from before this table.
CREATE TABLE backfilled_nodes (
    node TEXT PRIMARY KEY
);
