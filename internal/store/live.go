package store

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
)

// WorkByFolder returns the ids of a node's live sandboxes and jobs, by the names of their folders.
// It writes nothing, and reads a database of any version.
func (src Source) WorkByFolder(ctx context.Context) (map[string]string, error) {
	db, err := src.dialToRead()
	if err != nil {
		return nil, err
	}
	defer db.Close()
	rows, err := db.QueryContext(ctx, `SELECT jail, id FROM sandboxes WHERE ended_at IS NULL
		UNION ALL SELECT jail, id FROM jobs WHERE ended_at IS NULL`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	work := map[string]string{}
	for rows.Next() {
		var folder, id string
		err = errors.Join(err, rows.Scan(&folder, &id))
		work[folder] = id
	}
	return work, errors.Join(err, rows.Err())
}

func (src Source) dialToRead() (*sql.DB, error) {
	if src.URL != "" {
		return src.dial(1)
	}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: src.File, RawQuery: "mode=ro"}).String())
}
