-- What E2B's SDK shows of a secret.
ALTER TABLE secrets ADD COLUMN version BIGINT NOT NULL DEFAULT 1;
ALTER TABLE secrets ADD COLUMN metadata TEXT NOT NULL DEFAULT 'null';
ALTER TABLE secrets ADD COLUMN created_at BIGINT;
UPDATE secrets SET created_at = updated_at;
