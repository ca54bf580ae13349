-- The last column lets a search that has a second condition test it without reading the event.
CREATE INDEX events_by_kind ON events (kind, id, project_id);
CREATE INDEX events_by_token ON events (token_id, id, kind);
