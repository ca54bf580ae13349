// Package gvisor is the runtime that gives each sandbox a kernel of its own.
//
// It starts sublet-gvisor in one of bubblewrap's jails, on the same mounts and ids as a guest would have. That process,
// the shim, starts gVisor there and stands in for the guest inside; see packages gvisorapi and bridge. So gVisor has no
// rights on the host, and whoever breaks out of it is still in a sandbox.
package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/sublet-sh/sublet/internal/gvisorapi"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/bwrap"
)

// The ways in which the binary can be unusable.
var (
	errMissing = errors.New(gvisorapi.Program + " is not installed")
	errOther   = errors.New(gvisorapi.Program + " is of another version of Sublet")
)

// A Runtime starts sandboxes with gVisor. It looks for the binary at each start, so installing it needs no restart.
type Runtime struct {
	Jails *bwrap.Runtime

	mu sync.Mutex
	// checked is the binary that last told its version.
	checked os.FileInfo
	version string
}

// Find returns the path of the binary, which lies beside this program or on PATH, and the version of its gVisor.
func (r *Runtime) Find() (path, version string, err error) {
	self, err := os.Executable()
	if err == nil {
		path, err = exec.LookPath(filepath.Join(filepath.Dir(self), gvisorapi.Program))
	}
	if err != nil {
		path, err = exec.LookPath(gvisorapi.Program)
	}
	if err != nil {
		return "", "", errMissing
	}
	version, err = r.versionOf(path)
	return path, version, err
}

func (r *Runtime) versionOf(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.checked != nil && os.SameFile(info, r.checked) && info.ModTime().Equal(r.checked.ModTime()) {
		return r.version, nil
	}
	output, err := exec.Command(path, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("running %s --version: %w", path, err)
	}
	var version string
	var protocol int
	_, _ = fmt.Sscanf(string(output), gvisorapi.VersionFormat, &version, &protocol) // what is missing stays zero
	if protocol != gvisorapi.Version {
		return "", errOther
	}
	r.checked, r.version = info, version
	return version, nil
}

// New implements [runtime.Runtime].
func (r *Runtime) New(folder string, spec runtime.Spec) runtime.Instance {
	return &instance{Jail: r.Jails.NewJail(folder, spec, true), runtime: r, folder: folder, spec: spec}
}

// Load implements [runtime.Runtime].
func (r *Runtime) Load(folder string, state json.RawMessage) runtime.Instance {
	var saved savedState
	_ = json.Unmarshal(state, &saved) // it has been read once already
	return &instance{Jail: r.Jails.LoadJail(folder, saved.Jail), runtime: r, folder: folder}
}
