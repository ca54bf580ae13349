-- As JSON. A sandbox from before had no limits, and a queued job gets the defaults.
ALTER TABLE sandboxes ADD COLUMN resources TEXT NOT NULL DEFAULT '{}';
ALTER TABLE sandboxes ADD COLUMN enforced TEXT NOT NULL DEFAULT '[]';
ALTER TABLE sandboxes ADD COLUMN hard_disk_limit BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sandboxes ADD COLUMN final_usage TEXT NOT NULL DEFAULT '{}';
ALTER TABLE jobs ADD COLUMN resources TEXT NOT NULL DEFAULT '{}';

ALTER TABLE processes ADD COLUMN limit_reached TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN limit_reached TEXT NOT NULL DEFAULT '';
