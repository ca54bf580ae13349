package testenv

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// postgres is one server for all of a package's tests. It listens only on a socket in its folder.
var postgres struct {
	once      sync.Once
	programs  string
	folder    string
	server    *exec.Cmd
	err       error
	databases atomic.Int64
}

// A Database is an empty one in PostgreSQL.
type Database struct{ Name, Socket string }

// URL returns how to reach it.
func (d Database) URL() string {
	return "postgres://sublet@/" + d.Name + "?host=" + filepath.Dir(d.Socket)
}

// NewDatabase makes a database, or ends the test if the machine has no PostgreSQL. Call [StopPostgres] after the last test.
func NewDatabase(tb testing.TB) Database {
	tb.Helper()
	postgres.once.Do(func() { postgres.err = startPostgres() })
	Need(tb, postgres.programs != "", "PostgreSQL's server, from the package postgresql")
	if postgres.err != nil {
		tb.Fatal(postgres.err)
	}
	d := Database{fmt.Sprint("test", postgres.databases.Add(1)), filepath.Join(postgres.folder, ".s.PGSQL.5432")}
	if output, err := postgresCommand("createdb", "--host", postgres.folder, "--username", "sublet", "--template", "template0", d.Name).CombinedOutput(); err != nil {
		tb.Fatalf("createdb: %v: %s", err, output)
	}
	return d
}

func startPostgres() (err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // where Debian has it, off PATH
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append([]string{onPath}, found...)
	}
	if len(found) == 0 {
		return nil
	}
	postgres.programs = filepath.Dir(found[len(found)-1])
	if postgres.folder, err = os.MkdirTemp("", "sublet-pg-"); err != nil {
		return err
	}
	if err := os.Chmod(postgres.folder, 0o777); err != nil { // for its own user, and those of the servers under test
		return err
	}
	if output, err := postgresCommand("initdb", "--pgdata", "data", "--username", "sublet", "--auth", "trust", "--no-sync", "--encoding", "UTF8", "--locale", "C").CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, output)
	}
	postgres.server = postgresCommand("postgres", "-D", "data", "-k", postgres.folder, "-c", "listen_addresses=", "-c", "fsync=off", "-c", "max_connections=400")
	log, err := postgres.server.StderrPipe()
	if err != nil {
		return err
	}
	if err := postgres.server.Start(); err != nil {
		return err
	}
	var said strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(log, &said)); lines.Scan(); {
		if strings.Contains(lines.Text(), "ready to accept connections") {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return nil
		}
	}
	return fmt.Errorf("postgres did not start: %s", &said)
}

func postgresCommand(program string, args ...string) *exec.Cmd {
	const nobody = 65534
	command := exec.Command(filepath.Join(postgres.programs, program), args...)
	if command.Dir, command.Env = postgres.folder, []string{"LC_ALL=C"}; os.Geteuid() == 0 { // whom it refuses
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return command
}

// StopPostgres stops the server, if one was started, and deletes its files.
func StopPostgres() {
	if server := postgres.server; server != nil && server.Process != nil {
		_ = server.Process.Signal(syscall.SIGQUIT) // its word for "at once"
		_ = server.Wait()
	}
	_ = os.RemoveAll(postgres.folder)
}
