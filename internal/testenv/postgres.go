package testenv

import (
	"bufio"
	"errors"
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

// A Postgres is a throwaway server. It listens only on a socket in its folder.
type Postgres struct {
	programs, folder string
	server           *exec.Cmd
	databases        atomic.Int64
}

// A Database is an empty one in a [Postgres].
type Database struct{ Name, Socket string }

// URL returns how to reach it.
func (d Database) URL() string {
	return "postgres://sublet@/" + d.Name + "?host=" + filepath.Dir(d.Socket)
}

// ErrNoPostgres means that the machine has no server to start.
var ErrNoPostgres = errors.New("PostgreSQL's server, from the package postgresql, is not installed")

// StartPostgres starts a server with the given settings. Stop it even after an error.
func StartPostgres(settings ...string) (*Postgres, error) {
	return startPostgres(settings, "initdb",
		"--username", "sublet", "--auth", "trust", "--encoding", "UTF8", "--locale", "C")
}

// StartStandby starts a server that follows this one, and takes no writes. Stop it even after an error.
func (p *Postgres) StartStandby() (*Postgres, error) {
	return startPostgres(nil, "pg_basebackup",
		"--host", p.folder, "--username", "sublet", "--write-recovery-conf", "--checkpoint", "fast")
}

// startPostgres has a program make the server's files, and starts it on them.
func startPostgres(settings []string, maker string, args ...string) (p *Postgres, err error) {
	p = &Postgres{}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // where Debian has it, off PATH
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		return p, ErrNoPostgres
	}
	p.programs = filepath.Dir(found[0])
	if p.folder, err = os.MkdirTemp("/var/tmp", "sublet-pg-"); err != nil {
		return p, err
	}
	if err := os.Chmod(p.folder, 0o777); err != nil { // for its own user, and those of the servers under test
		return p, err
	}
	if err := p.run(maker, append(args, "--pgdata", "data", "--no-sync")...); err != nil {
		return p, err
	}
	p.server = p.command("postgres", "-D", "data", "-k", p.folder,
		"-c", "listen_addresses=", "-c", "dynamic_shared_memory_type=mmap")
	for _, setting := range settings {
		p.server.Args = append(p.server.Args, "-c", setting)
	}
	log, err := p.server.StderrPipe()
	if err == nil {
		err = p.server.Start()
	}
	if err != nil {
		return p, err
	}
	var said strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(log, &said)); lines.Scan(); {
		if strings.Contains(lines.Text(), "ready to accept") {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return p, nil
		}
	}
	return p, fmt.Errorf("postgres did not start: %s", &said)
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	const nobody = 65534
	command := exec.Command(filepath.Join(p.programs, program), args...)
	command.Dir = p.folder
	command.Env = []string{"LC_ALL=C"}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return command
}

func (p *Postgres) run(program string, args ...string) error {
	if output, err := p.command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return nil
}

// PID returns that of the server's first process.
func (p *Postgres) PID() int { return p.server.Process.Pid }

// Socket returns the path at which it listens.
func (p *Postgres) Socket() string { return filepath.Join(p.folder, ".s.PGSQL.5432") }

// NewDatabase makes a database.
func (p *Postgres) NewDatabase() (Database, error) {
	d := Database{fmt.Sprint("test", p.databases.Add(1)), p.Socket()}
	return d, p.run("createdb", "--host", p.folder, "--username", "sublet", "--template", "template0", d.Name)
}

// Stop stops the server, and deletes its files.
func (p *Postgres) Stop() error {
	if p.server != nil && p.server.Process != nil {
		_ = p.server.Process.Signal(syscall.SIGQUIT) // immediate shutdown
		_ = p.server.Wait()
	}
	return os.RemoveAll(p.folder)
}

// shared is one server for all of a package's tests.
var shared struct {
	once sync.Once
	*Postgres
	err error
}

// NewDatabase makes a database, or ends the test if the machine has no PostgreSQL.
// Call [StopPostgres] after the last test.
func NewDatabase(tb testing.TB) Database {
	tb.Helper()
	shared.once.Do(func() { shared.Postgres, shared.err = StartPostgres("fsync=off", "max_connections=400") })
	Need(tb, !errors.Is(shared.err, ErrNoPostgres), "PostgreSQL's server, from the package postgresql")
	if shared.err != nil {
		tb.Fatal(shared.err)
	}
	d, err := shared.NewDatabase()
	if err != nil {
		tb.Fatal(err)
	}
	return d
}

// StopPostgres stops the tests' server, if one was started.
func StopPostgres() {
	if shared.Postgres != nil {
		_ = shared.Stop() // a test can do nothing about leftover files
	}
}
