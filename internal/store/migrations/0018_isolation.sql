ALTER TABLE sandboxes ADD COLUMN isolation TEXT NOT NULL DEFAULT 'bubblewrap';
ALTER TABLE sandboxes ADD COLUMN memory_snapshot BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sandboxes ADD COLUMN hibernated BOOLEAN NOT NULL DEFAULT FALSE;
-- It means nothing for a job on an SSH host.
ALTER TABLE jobs ADD COLUMN isolation TEXT NOT NULL DEFAULT 'bubblewrap';
-- That of the sandbox that it was taken of.
ALTER TABLE snapshots ADD COLUMN isolation TEXT NOT NULL DEFAULT 'bubblewrap';
ALTER TABLE snapshots ADD COLUMN memory BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE nodes ADD COLUMN gvisor BOOLEAN NOT NULL DEFAULT FALSE;
