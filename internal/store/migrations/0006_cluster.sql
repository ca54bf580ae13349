-- Its one row changes along with what servers hold in memory.
CREATE TABLE revision (
    id     INTEGER PRIMARY KEY CHECK (id = 1),
    number BIGINT NOT NULL
);
INSERT INTO revision (id, number) VALUES (1, 0);

-- A single machine has no row here, nor in slots.
CREATE TABLE nodes (
    name       TEXT PRIMARY KEY,
    folder     TEXT NOT NULL, -- tells one state folder from another
    url        TEXT NOT NULL,
    version    TEXT NOT NULL,
    state      TEXT NOT NULL,
    room       BOOLEAN NOT NULL,
    load       INTEGER NOT NULL, -- its live sandboxes and running jobs
    beats      BIGINT NOT NULL,
    started_at BIGINT NOT NULL
);

CREATE TABLE slots (
    kind          TEXT NOT NULL,
    project_id    TEXT NOT NULL,
    node          TEXT NOT NULL,
    held          INTEGER NOT NULL,
    waiting       INTEGER NOT NULL,
    waiting_since BIGINT,
    PRIMARY KEY (kind, project_id, node)
);

-- No other node can pull such an image.
ALTER TABLE images ADD COLUMN imported BOOLEAN NOT NULL DEFAULT FALSE;
