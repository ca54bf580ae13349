package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	_ "modernc.org/sqlite" // the server's own driver

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/state"
)

// history sets a store with a million ended records against one with next to none.
func (b *bench) history(ctx context.Context) error {
	var calls [2][]*measure
	for i, name := range []string{"a million records", "none"} {
		s, err := b.server()
		if err != nil {
			return err
		}
		ended := s.createAndExec("", &api.CreateSandboxRequest{})
		if err := errors.Join(ended.sample(ctx, 0, false), s.job(ctx)); err != nil {
			return err
		}
		if i == 0 {
			if err := multiply(ctx, s.state.Path(state.Database)); err != nil {
				return err
			}
		}
		live, err := s.rent(ctx)
		if err != nil {
			return err
		}
		calls[i] = []*measure{
			{name: "list sandboxes, " + name, run: func(ctx context.Context) error { return errorOf(s.ListSandboxes(ctx, api.ListSandboxesRequest{})) }},
			{name: "list the newest of all sandboxes, " + name, run: func(ctx context.Context) error {
				return errorOf(s.ListSandboxes(ctx, api.ListSandboxesRequest{State: "all", Page: api.Page{Limit: 1}}))
			}},
			{name: "list the newest job, " + name, run: func(ctx context.Context) error {
				return errorOf(s.ListJobs(ctx, api.ListJobsRequest{InProject: project, Page: api.Page{Limit: 1}}))
			}},
			{name: "get, " + name, run: func(ctx context.Context) error {
				return errorOf(s.GetSandbox(ctx, api.InSandbox{SandboxID: live.SandboxID}))
			}},
			s.exec("exec, "+name, live),
		}
	}
	var rows []comparison
	for i := range calls[0] {
		rows = append(rows, comparison{calls[0][i], calls[1][i], 1.2})
	}
	return b.compare(ctx, 1, rows...)
}

func errorOf[T any](_ T, err error) error { return err }

// multiply copies one real record of each kind, with ids from the last day, and adds a million events.
func multiply(ctx context.Context, file string) error {
	db, err := sql.Open("sqlite", "file:"+file+"?_pragma=busy_timeout(10000)&_pragma=synchronous(OFF)")
	if err != nil {
		return err
	}
	defer db.Close()
	id := func(prefix, number string) string {
		return fmt.Sprintf("printf('%s_%%014x00000000', %d + 1000 * (%s))", prefix, time.Now().Add(-24*time.Hour).Truncate(time.Hour).UnixMicro(), number)
	}
	for _, copies := range []struct {
		table  string
		count  int
		values map[string]string
	}{
		{"sandboxes", 250_000, map[string]string{"id": id("lse", "n")}},
		{"processes", 500_000, map[string]string{"id": id("prc", "n"), "sandbox_id": id("lse", "n / 2")}},
		{"jobs", 250_000, map[string]string{"id": id("job", "n")}},
		{"events", 1_000_000, map[string]string{"id": id("evt", "n"), "subject_id": id("lse", "n / 4"), "project_id": "'default'"}},
	} {
		var list string
		if err := db.QueryRowContext(ctx, "SELECT group_concat(name) FROM pragma_table_info($1)", copies.table).Scan(&list); err != nil {
			return err
		}
		columns := strings.Split(list, ",")
		for i, column := range columns {
			columns[i] = cmp.Or(copies.values[column], column)
		}
		if _, err := db.ExecContext(ctx, fmt.Sprintf(`WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < %d),
			model AS MATERIALIZED (SELECT * FROM %s ORDER BY id DESC LIMIT 1) INSERT INTO %[2]s SELECT %s FROM numbers, model`, copies.count, copies.table, strings.Join(columns, ", "))); err != nil {
			return err
		}
	}
	_, err = db.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
	syscall.Sync() // or the kernel would be writing it through the measures
	return err
}
