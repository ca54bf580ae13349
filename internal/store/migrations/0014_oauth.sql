-- Both are empty unless the token is an OAuth connection.
ALTER TABLE tokens ADD COLUMN oauth_client TEXT NOT NULL DEFAULT '';
ALTER TABLE tokens ADD COLUMN approved_by TEXT NOT NULL DEFAULT '';

CREATE TABLE oauth_connections (
    token_id             TEXT PRIMARY KEY REFERENCES tokens (id) ON DELETE CASCADE,
    client_hash          TEXT NOT NULL,
    resource             TEXT NOT NULL,
    family_hash          TEXT NOT NULL UNIQUE,
    salt                 TEXT NOT NULL,
    refresh_hash         TEXT NOT NULL,
    access_hash          TEXT NOT NULL UNIQUE,
    issued_at            BIGINT NOT NULL,
    previous_access_hash TEXT NOT NULL,
    previous_issued_at   BIGINT
);
CREATE INDEX oauth_connections_by_previous_access ON oauth_connections (previous_access_hash);
