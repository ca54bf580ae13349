-- In seconds, so that a later server can end a job that its guest does not. 0 where it is not known.
ALTER TABLE jobs ADD COLUMN timeout_s INTEGER NOT NULL DEFAULT 0;
