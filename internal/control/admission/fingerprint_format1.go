package admission

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// The first release stored a digest of a request's Go type and its JSON. A digest cannot be migrated,
// so this file describes those types as they were then. Never change it along with package api.

type firstRequest struct {
	goType string
	fields []string // in their order
	// defaults are JSON. Those that a project can set are not here.
	defaults map[string]string
}

const firstReachAndResources = " network allow_hosts deny_hosts cpu_count memory_mb disk_mb max_processes"

var firstRequests = map[string]firstRequest{
	"rent_create_sandbox": {
		goType: "api.CreateSandboxRequest",
		fields: strings.Fields(
			"timeout_s image snapshot_id workspace env metadata renew auto_pause auto_resume" + firstReachAndResources),
	},
	"rent_exec": {
		goType:   "api.ExecRequest",
		fields:   strings.Fields("sandbox_id cmd cwd env user stdin timeout_s on_timeout"),
		defaults: map[string]string{"cwd": `"/work"`, "user": `"user"`, "timeout_s": "50", "on_timeout": `"kill"`},
	},
	"rent_start_process": {
		goType:   "api.StartProcessRequest",
		fields:   strings.Fields("sandbox_id cmd cwd env user stdin timeout_s pty cols rows login tag"),
		defaults: map[string]string{"cwd": `"/work"`, "user": `"user"`, "cols": "80", "rows": "24"},
	},
	"rent_snapshot_sandbox": {goType: "api.SnapshotRequest", fields: strings.Fields("sandbox_id name")},
	"executor_run": {
		goType: "api.RunJobRequest",
		fields: strings.Fields("project_id command argv env timeout workspace ephemeral stdin " +
			"image snapshot_id metadata" + firstReachAndResources),
		defaults: map[string]string{"timeout": "600"},
	},
	"executor_ssh_run": {
		goType:   "api.SSHRunRequest",
		fields:   strings.Fields("project_id host_ref command timeout metadata"),
		defaults: map[string]string{"timeout": "600"},
	},
}

// firstFingerprint returns what the first release would have stored for the request,
// or "" if it could not have taken it.
func (r Request) firstFingerprint(key string) string {
	first, existed := firstRequests[r.Operation]
	if !existed {
		return ""
	}
	for name, a := range r.Arguments {
		if a.Given && !a.Zero && !slices.Contains(first.fields, name) {
			return ""
		}
	}
	sum := sha256.New()
	fmt.Fprintf(sum, "%s{", first.goType)
	for _, name := range first.fields {
		a, exists := r.Arguments[name]
		if value := first.defaults[name]; value != "" && !a.Given {
			fmt.Fprintf(sum, "%q:%s,", name, value)
		} else if exists && !a.Zero {
			fmt.Fprintf(sum, "%q:%s,", name, a.Value)
		}
	}
	quoted, _ := json.Marshal(key) // any string can be
	fmt.Fprintf(sum, "\"idempotency_key\":%s}\n", quoted)
	return fmt.Sprintf("%x", sum.Sum(nil))
}
