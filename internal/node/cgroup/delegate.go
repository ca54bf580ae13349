package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// serverLeaf holds the server on v2, where a cgroup with processes can pass no controller on.
	serverLeaf = "sublet-server"
	// triedVariable keeps the process from asking systemd twice.
	triedVariable = "_SUBLET_SCOPE"
)

// Delegate gets this process a cgroup v2 of its own, if it shares one, as with the
// shell that started it. It may run the command line again, in a scope of systemd's.
// Where there is none to be had, [Open] says so.
func Delegate() {
	own, err := ownGroup()
	if !own.Unified {
		return
	}
	if err == nil {
		_, err = own.vacate()
	}
	if err == nil || os.Getenv(triedVariable) != "" || os.Setenv(triedVariable, "tried") != nil {
		return
	}
	scope := []string{
		"systemd-run", "--scope", "--quiet", "--collect",
		"--description=Sublet and its sandboxes", "--property=Delegate=yes",
		"--property=TasksMax=infinity", // the default can be less than one sandbox may have, and the tree sets its own
	}
	environment := os.Environ()
	if os.Geteuid() != 0 {
		scope = append(scope, "--user")
		// Systemd-run finds the user's manager by it, and MCP clients do not pass it on.
		if _, set := os.LookupEnv("XDG_RUNTIME_DIR"); !set {
			environment = append(environment, fmt.Sprint("XDG_RUNTIME_DIR=/run/user/", os.Geteuid()))
		}
	}
	// After an exec there is no way back, so first see whether it works.
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	trial := exec.CommandContext(ctx, scope[0], append(slices.Clone(scope[1:]), "true")...)
	trial.Env = environment
	if binary, err := os.Executable(); err == nil && trial.Run() == nil {
		_ = syscall.Exec(trial.Path, slices.Concat(scope, []string{binary}, os.Args[1:]), environment)
	}
}

// vacate moves this process to a leaf, so that its cgroup can pass controllers on. It moves no other.
func (g Group) vacate() (Group, error) {
	folder := g.folder()
	// The machine's root has no type, and is exempt from the rule.
	if _, err := os.Stat(filepath.Join(folder, "cgroup.type")); err == nil {
		members, err := os.ReadFile(filepath.Join(folder, "cgroup.procs"))
		if err != nil {
			return g, err
		}
		self := strconv.Itoa(os.Getpid())
		others := slices.DeleteFunc(strings.Fields(string(members)), func(pid string) bool { return pid == self })
		if len(others) > 0 {
			return g, fmt.Errorf("the server shares its cgroup, %s, with other processes", folder)
		}
		if len(members) > 0 {
			if err := os.Mkdir(filepath.Join(folder, serverLeaf), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
				return g, err
			}
			if err := write(filepath.Join(folder, serverLeaf, "cgroup.procs"), self); err != nil {
				return g, err
			}
		}
	}
	return g, g.passOn(memory, pids, cpu)
}

// passOn gives the children of a v2 cgroup those of the controllers that it has.
func (g Group) passOn(controllers ...string) error {
	var enabled []string
	for _, controller := range controllers {
		if g.has(controller) {
			enabled = append(enabled, "+"+controller)
		}
	}
	if enabled == nil {
		return nil
	}
	return write(filepath.Join(g.folder(), "cgroup.subtree_control"), strings.Join(enabled, " "))
}
