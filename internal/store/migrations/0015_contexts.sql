-- The interpreter of a code context is a process, and so is each of its cells.
ALTER TABLE processes ADD COLUMN context_id TEXT NOT NULL DEFAULT '';
ALTER TABLE processes ADD COLUMN language TEXT NOT NULL DEFAULT '';
ALTER TABLE processes ADD COLUMN interpreter TEXT NOT NULL DEFAULT ''; -- the process that a cell runs in

CREATE TABLE contexts (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    id         TEXT NOT NULL,
    language   TEXT NOT NULL,
    cwd        TEXT NOT NULL,
    process_id TEXT NOT NULL, -- its newest interpreter, whose record may be gone
    PRIMARY KEY (sandbox_id, id)
);
