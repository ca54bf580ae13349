package main

import (
	"cmp"
	"context"
	"database/sql"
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
		ended, err := s.endOneOfEach(ctx)
		if err == nil && i == 0 {
			err = multiply(ctx, s.state.Path(state.Database))
		}
		if err != nil {
			return err
		}
		live, err := s.rent(ctx)
		if err != nil {
			return err
		}
		sandboxes := func(which string, r api.ListSandboxesRequest) *measure {
			return &measure{name: "list " + which + ", " + name, run: func(ctx context.Context) error { return errorOf(s.ListSandboxes(ctx, r)) }}
		}
		jobs := func(which string, r api.ListJobsRequest) *measure {
			r.InProject = project
			return &measure{name: "list " + which + ", " + name, run: func(ctx context.Context) error { return errorOf(s.ListJobs(ctx, r)) }}
		}
		calls[i] = []*measure{
			sandboxes("live sandboxes", api.ListSandboxesRequest{}),
			sandboxes("the newest sandbox", api.ListSandboxesRequest{State: "all", Page: api.Page{Limit: 1}}),
			sandboxes("failed sandboxes", api.ListSandboxesRequest{State: api.StateFailed}),
			sandboxes("sandboxes by label", api.ListSandboxesRequest{State: "all", Metadata: rareLabel}),
			jobs("the newest job", api.ListJobsRequest{Page: api.Page{Limit: 1}}),
			jobs("failed jobs", api.ListJobsRequest{Status: api.StatusFailed}),
			jobs("jobs by label", api.ListJobsRequest{Metadata: rareLabel}),
			{name: "get an ended sandbox, " + name, run: func(ctx context.Context) error { return errorOf(s.GetSandbox(ctx, ended)) }},
			s.exec("exec, "+name, live),
		}
	}
	var rows []comparison
	for i := range calls[0] {
		rows = append(rows, comparison{calls[0][i], calls[1][i], 1.2})
	}
	return b.compare(ctx, 1, rows...)
}

// rareLabel is on the real records only. Each copy has a label of its own.
var rareLabel = map[string]string{"run": "real"}

// endOneOfEach leaves the records of a job, a process and a sandbox, and returns the last.
func (s *server) endOneOfEach(ctx context.Context) (api.InSandbox, error) {
	sandbox, err := s.CreateSandbox(ctx, api.CreateSandboxRequest{Metadata: rareLabel})
	in := api.InSandbox{SandboxID: sandbox.SandboxID}
	job := api.RunJobRequest{InProject: project, Command: "true", Metadata: rareLabel, JobView: api.JobView{Wait: 30}}
	return in, cmp.Or(err, s.execTrue(ctx, sandbox), errorOf(s.TerminateSandbox(ctx, in)), errorOf(s.RunJob(ctx, job)))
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
	const label = "json_object('run', '' || n)"
	for _, copies := range []struct {
		table  string
		count  int
		values map[string]string
	}{
		{"sandboxes", 250_000, map[string]string{"id": id("lse", "n"), "metadata": label}},
		{"sandbox_labels", 250_000, map[string]string{"owner": id("lse", "n"), "digest": "n"}},
		{"processes", 500_000, map[string]string{"id": id("prc", "n"), "sandbox_id": id("lse", "n / 2")}},
		{"jobs", 250_000, map[string]string{"id": id("job", "n"), "metadata": label}},
		{"job_labels", 250_000, map[string]string{"owner": id("job", "n"), "digest": "n"}},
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
			model AS MATERIALIZED (SELECT * FROM %s LIMIT 1) INSERT INTO %[2]s SELECT %s FROM numbers, model`, copies.count, copies.table, strings.Join(columns, ", "))); err != nil {
			return err
		}
	}
	_, err = db.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
	syscall.Sync() // or the kernel would be writing it through the measures
	return err
}
