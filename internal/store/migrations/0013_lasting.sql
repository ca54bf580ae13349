ALTER TABLE sandboxes ADD COLUMN name TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN sleeps BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sandboxes ADD COLUMN idle BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sandboxes ADD COLUMN on_disk BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sandboxes ADD COLUMN kept_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN untold TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN rolling_from TEXT NOT NULL DEFAULT '';
CREATE UNIQUE INDEX sandboxes_live_by_name ON sandboxes (project_id, name) WHERE name <> '' AND ended_at IS NULL;
CREATE INDEX sandboxes_by_name ON sandboxes (project_id, name, id) WHERE name <> '';

-- The workspace that it has a copy of, as JSON.
ALTER TABLE snapshots ADD COLUMN workspace TEXT NOT NULL DEFAULT '{}';
