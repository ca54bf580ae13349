package store

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// instant is a time in a column. The zero time is null.
type instant struct{ at *time.Time }

func (i instant) Value() (driver.Value, error) {
	return sql.NullInt64{Int64: i.at.UnixMicro(), Valid: !i.at.IsZero()}.Value()
}

func (i instant) Scan(value any) error {
	var micros sql.NullInt64
	err := micros.Scan(value)
	if micros.Valid {
		*i.at = time.UnixMicro(micros.Int64).UTC()
	}
	return err
}

// Now returns the time as a column keeps it, so that a record reads the same from memory and from disk.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// document is a value in a column, as JSON.
type document[T any] struct{ value *T }

func asJSON[T any](value *T) document[T] { return document[T]{value} }

func (d document[T]) Value() (driver.Value, error) {
	encoded, err := json.Marshal(d.value)
	return string(encoded), err
}

func (d document[T]) Scan(value any) error {
	var encoded sql.NullString
	if err := encoded.Scan(value); err != nil {
		return err
	}
	return json.Unmarshal([]byte(encoded.String), d.value)
}

// A table builds the statements that read and write whole rows.
type table struct{ selectAll, insert string }

func newTable(name string, columns ...string) table {
	places := make([]string, len(columns))
	for i := range places {
		places[i] = fmt.Sprintf("$%d", i+1)
	}
	list := strings.Join(columns, ", ")
	return table{
		selectAll: fmt.Sprintf("SELECT %s FROM %s ", list, name),
		insert:    fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s) ", name, list, strings.Join(places, ", ")),
	}
}

// Optional returns nil for a time that a record does not have yet.
func Optional(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
