package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the server's own driver

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// cluster measures what PostgreSQL and a second node add to a call, and what each call costs the database.
func (b *bench) cluster(ctx context.Context) error {
	postgres, err := testenv.StartPostgres("shared_preload_libraries=pg_stat_statements")
	if errors.Is(err, testenv.ErrNoPostgres) {
		fmt.Println("This is left out:", err)
		return nil
	}
	b.undo = append(b.undo, postgres.Stop)
	if err != nil {
		return err
	}
	database, err := postgres.NewDatabase()
	if err != nil {
		return err
	}
	key := make([]byte, 32)
	rand.Read(key)
	shared := []string{"SUBLET_DATABASE_URL=" + database.URL(), "SUBLET_MASTER_KEY=" + base64.StdEncoding.EncodeToString(key)}
	alone, aloneErr := b.server()
	home, homeErr := b.serverWith(shared, "--node-name", "home")
	door, doorErr := b.serverWith(shared, "--node-name", "door", "--spares", "0")
	if err := errors.Join(aloneErr, homeErr, doorErr); err != nil {
		return err
	}
	near, nearErr := alone.rent(ctx)
	far, farErr := home.rent(ctx)
	if err := errors.Join(nearErr, farErr); err != nil {
		return err
	}
	single, direct, forwarded := alone.exec("with SQLite", near), home.exec("rent_exec", far), door.exec("rent_exec, forwarded", far)
	create, job := home.createAndExec("create and first exec", &api.CreateSandboxRequest{}), &measure{name: "a whole job", run: home.job}
	err = b.compare(ctx, 2, comparison{direct, single, 0}, comparison{forwarded, single, 0},
		comparison{create, alone.createAndExec("with SQLite", &api.CreateSandboxRequest{}), 0}, comparison{job, &measure{name: "with SQLite", run: alone.job}, 0})
	if err != nil {
		return err
	}
	create.name = "create, exec and terminate"
	return b.countWork(ctx, database.URL(), postgres.PID(), direct, forwarded, create, job)
}

// countWork prints what each measure has the database do, less what the nodes' heartbeats do meanwhile.
func (b *bench) countWork(ctx context.Context, url string, pid int, measures ...*measure) error {
	db, err := sql.Open("pgx", url)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, "CREATE EXTENSION pg_stat_statements"); err != nil {
		return err
	}
	// Statements, commits, bytes of WAL, and milliseconds of processor time.
	type work [4]float64
	during := func(f func() error) (w work, seconds float64, err error) {
		began, used := time.Now(), processorTimeOfFamily(pid)
		if _, err = db.ExecContext(ctx, "SELECT pg_stat_statements_reset()"); err == nil {
			err = f()
		}
		time.Sleep(100 * time.Millisecond) // for the records that follow a reply
		w[3] = (processorTimeOfFamily(pid) - used).Seconds() * 1000
		return w, time.Since(began).Seconds(), cmp.Or(err, db.QueryRowContext(ctx, `SELECT sum(calls), coalesce(sum(calls) FILTER (WHERE query = 'COMMIT'), 0), sum(wal_bytes)
			FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat_statements%'`).Scan(&w[0], &w[1], &w[2]))
	}
	idle, idleSeconds, err := during(func() error { time.Sleep(10 * time.Second); return nil })
	show := func(name string, w work, per float64) {
		fmt.Printf("%-30s %5.1f statements, %.1f commits, %5.0f bytes of WAL, %.2f ms of PostgreSQL's processor time\n", name, w[0]/per, w[1]/per, w[2]/per, w[3]/per)
	}
	show("an idle node, each second", idle, 2*idleSeconds)
	for i := 0; i < len(measures) && err == nil; i++ {
		var w work
		var seconds float64
		w, seconds, err = during(func() error {
			return many(ctx, b.rounds, 1, func(ctx context.Context) error { return measures[i].sample(ctx, 0, false) })
		})
		for j := range w {
			w[j] -= idle[j] * seconds / idleSeconds
		}
		show(measures[i].name, w, float64(b.rounds))
	}
	return err
}
