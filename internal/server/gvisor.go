package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/gvisor"
)

func runtimes(ownKernel *gvisor.Runtime) runtime.Choice {
	return runtime.Choice{api.IsolationBubblewrap: ownKernel.Jails, api.IsolationGVisor: ownKernel}
}

const (
	getGVisor = `Build it with "make gvisor", or install the sublet-gvisor package of this version of Sublet. ` +
		"The server finds it beside sublet or on its PATH, and needs no restart."
	getSubordinateIDs = "sudo apt-get install uidmap, and give this user 65536 free ids:\n" +
		"sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER"
)

// lackOfGVisor returns what keeps sandboxes from running under gVisor and how to mend it, or two empty strings.
func (m *machine) lackOfGVisor() (cause, fix string) {
	if m.Space.Mode == ids.Single {
		return "gVisor needs subordinate ids, and " + m.Space.Lack + ".", getSubordinateIDs
	}
	if _, _, err := m.gvisor.Find(); err != nil {
		return err.Error() + ".", getGVisor
	}
	return "", ""
}

func (m *machine) checkGVisor() error {
	if cause, fix := m.lackOfGVisor(); cause != "" {
		return errors.New(cause + " " + fix)
	}
	return nil
}

func (d *doctor) ownKernel(ctx context.Context, folder string) Finding {
	finding := Finding{Check: "gvisor", Verdict: Limited, Detail: "no sandbox can have a kernel of its own"}
	if finding.Cause, finding.Fix = d.lackOfGVisor(); finding.Cause != "" {
		return finding
	}
	spec := d.trialSpec()
	spec.Isolation = api.IsolationGVisor
	_, took, err := d.tryCommand(ctx, folder, spec)
	if err != nil {
		finding.Detail += ": " + err.Error()
		return explained(finding, err)
	}
	path, version, _ := d.gvisor.Find() // as it has just done
	detail := fmt.Sprintf("started cold and ran a command in %d ms, on gVisor %s at %s", took.Milliseconds(), version, path)
	return Finding{Check: finding.Check, Verdict: Passed, Detail: detail}
}
