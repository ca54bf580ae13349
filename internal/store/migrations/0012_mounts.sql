-- The workspaces apart from the one at /work, as a JSON array.
ALTER TABLE sandboxes ADD COLUMN mounts TEXT NOT NULL DEFAULT 'null';
ALTER TABLE jobs ADD COLUMN mounts TEXT NOT NULL DEFAULT 'null';
