package server

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/diagnose"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/bwrap"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/state"
)

// A Verdict says how a check went.
type Verdict string

// The verdicts. Sandboxes work unless a check has failed.
const (
	Passed  Verdict = "ok"
	Limited Verdict = "limited"
	Failed  Verdict = "failed"
)

// A Finding is the outcome of one check.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Cause   string  `json:"cause,omitempty"`
	Fix     string  `json:"fix,omitempty"`
}

// Examine checks the machine by doing what a server would, up to running a
// command in a sandbox. It leaves a running server alone.
func Examine(ctx context.Context, config Config) []Finding {
	var d doctor
	path, version, err := bwrap.Find()
	if err != nil {
		return d.fail("bubblewrap", err)
	}
	d.add(Finding{Check: "bubblewrap", Verdict: Passed, Detail: version + " at " + path})
	if d.Space, err = enter(config); err != nil {
		return d.fail("users", err)
	}
	d.add(d.users())

	// Below the state folder, so that it meets the same file system.
	folder, err := os.MkdirTemp(string(config.State), "doctor-")
	if err != nil {
		return d.fail("sandbox", err)
	}
	defer os.RemoveAll(folder)
	if d.keys, err = loadNodeKeys(state.Folder(folder)); err != nil {
		return d.fail("sandbox", err)
	}
	err = d.open(state.Folder(folder), config)
	defer d.cgroups.Close()
	if err == nil {
		err = d.prepare(state.Folder(folder), config)
	}
	if err == nil {
		err = d.runCommand(ctx, folder)
	}
	if err != nil {
		return d.fail("sandbox", err)
	}
	d.add(d.system())
	d.add(d.images("/proc/self/exe"))
	d.add(d.limits())
	d.add(d.diskLimit())
	d.add(d.pause())
	d.add(d.network())
	d.add(d.ownKernel(ctx, folder))
	if config.Toolchains {
		detail := strings.Join(append([]string{"all in /usr"}, d.Host.Toolchains...), ", ")
		d.add(Finding{Check: "toolchains", Verdict: Passed, Detail: detail})
	}
	src, err := sourceOf(config.State, "")
	if err != nil {
		return d.fail("records", err)
	}
	if _, err := findKey(ctx, src, keysOf(config.State)); err != nil {
		return d.fail("master key", err)
	}
	return d.findings
}

type doctor struct {
	machine
	findings []Finding
}

func (d *doctor) add(f Finding) { d.findings = append(d.findings, f) }

func (d *doctor) fail(check string, err error) []Finding {
	return append(d.findings, explained(Finding{Check: check, Verdict: Failed, Detail: err.Error()}, err))
}

// explained adds the cause and the fix of an error, if they are known.
func explained(finding Finding, err error) Finding {
	if problem, ok := errors.AsType[*diagnose.Problem](diagnose.Explain(err)); ok {
		finding.Cause = problem.Cause
		finding.Fix = problem.Fix
	}
	return finding
}

func (d *doctor) users() Finding {
	switch d.Space.Mode {
	case ids.Root:
		return Finding{
			Check:   "users",
			Verdict: Passed,
			Detail:  fmt.Sprintf(`"user" and "root", on host ids from %d`, d.Space.Range(0).Host(0)),
		}
	case ids.Subordinate:
		return Finding{Check: "users", Verdict: Passed, Detail: `"user" and "root", on this user's subordinate ids`}
	case ids.Narrow:
		return Finding{
			Check: "users", Verdict: Limited,
			Detail: fmt.Sprintf(`"user" and "root", but only ids up to %d and nobody's; `+
				`%d projects get ids of their own, from %d`,
				ids.LastNarrow, d.Space.Ranges(), d.Space.Range(0).Host(0)),
			Cause: "This root lives in a user namespace, as in a rootless container, " +
				"that lacks the default ids for sandboxes.",
			Fix: "Run the container outside a user namespace, " +
				"or pass --first-host-id with the start of 65536 unused ids in /proc/self/uid_map.",
		}
	default:
		return Finding{
			Check: "users", Verdict: Limited, Detail: `only "user", on this user's own id`, Cause: d.Space.Lack + ".",
			Fix: getSubordinateIDs,
		}
	}
}

func (d *doctor) system() Finding {
	if d.Host.WritableSystem {
		return Finding{
			Check:   "system folders",
			Verdict: Passed,
			Detail:  "each sandbox has a private copy that its root can change",
		}
	}
	return Finding{
		Check:   "system folders",
		Verdict: Limited,
		Detail:  "read-only in the host image: " + d.readOnlyBecause,
	}
}

func (d *doctor) images(program string) Finding {
	switch {
	case d.noLayersBecause != "":
		return Finding{
			Check: "images", Verdict: Limited, Detail: "no container images and no snapshots",
			Cause: d.noLayersBecause + ".",
			Fix:   "Put the state folder on a local file system that is not an overlay, such as a container's volume.",
		}
	case d.oldKernel != nil:
		return explained(Finding{Check: "images", Verdict: Limited, Detail: "no container images"}, d.oldKernel)
	case d.Space.Mode == ids.Single:
		return Finding{
			Check:   "images",
			Verdict: Limited,
			Detail:  "snapshots work; container images and sudo need subordinate ids",
		}
	case needsLoader(program):
		return Finding{
			Check: "images", Verdict: Limited,
			Detail: "no sandbox starts from a container image that lacks this machine's C library",
			Cause:  "This sublet is dynamically linked, and it runs inside every sandbox.",
			Fix:    `Build it again with CGO_ENABLED=0, as "make build" does, and restart the server.`,
		}
	}
	finding := Finding{
		Check: "images", Verdict: Passed,
		Detail: "sandboxes can start from container images, which their root can change, and from snapshots",
	}
	if image.EmbeddedGuest() == nil {
		finding.Cause = "This sublet has no embedded guest, so sandboxes start slower and take more memory."
		finding.Fix = `Build it with "make build", and restart the server.`
	}
	return finding
}

const cgroupFix = "Run the server as root, " +
	"or on cgroup v2 as a user who has a session of systemd's (loginctl enable-linger)."

func (d *doctor) limits() Finding {
	if d.cgroups.Lack == "" {
		return Finding{
			Check:   "limits",
			Verdict: Passed,
			Detail:  "cgroups bound each sandbox's memory, processors and processes",
		}
	}
	detail := "processors are not limited, and memory is measured, so a sandbox can pass its limit for a moment"
	if d.cgroups.LimitsMemory() {
		detail = "memory is limited, but not every other resource"
	}
	return Finding{Check: "limits", Verdict: Limited, Detail: detail, Cause: d.cgroups.Lack + ".", Fix: cgroupFix}
}

func (d *doctor) pause() Finding {
	if d.cgroups.Freezes() {
		return Finding{Check: "pause", Verdict: Passed, Detail: "a cgroup can freeze a sandbox"}
	}
	return Finding{
		Check:   "pause",
		Verdict: Limited,
		Detail:  "without gVisor, a pause cannot keep processes",
		Cause:   "The server has no cgroup with a freezer.",
		Fix:     cgroupFix,
	}
}

func (d *doctor) diskLimit() Finding {
	switch d.Volumes {
	case provision.AlwaysVolumes:
		return Finding{
			Check:   "disk limit",
			Verdict: Passed,
			Detail:  "each sandbox's scratch space is a volume of its own",
		}
	case provision.VolumesOnRequest:
		return Finding{
			Check:   "disk limit",
			Verdict: Passed,
			Detail:  "scratch space is measured, and a call that chooses its disk_mb can get a volume",
		}
	}
	return Finding{
		Check:   "disk limit",
		Verdict: Limited,
		Detail:  "scratch space is always measured: " + d.noVolumesBecause,
	}
}

func (d *doctor) network() Finding {
	err := d.sandboxes.Try(d.trialSpec(), func(s *sandbox.Sandbox) error { return network.Check(s.InNetwork) })
	if err != nil {
		return Finding{
			Check: "network", Verdict: Limited, Detail: "sandboxes cannot have one: " + err.Error(),
			Cause: "The kernel lacks nftables with NAT, " +
				"or a security policy keeps the server from using it in a sandbox's namespace.",
			Fix: "sudo modprobe -a nf_tables nft_chain_nat nft_redir",
		}
	}
	return Finding{Check: "network", Verdict: Passed, Detail: "a sandbox's connections can be diverted to the relay"}
}

func (d *doctor) runCommand(ctx context.Context, folder string) error {
	kernel, took, err := d.tryCommand(ctx, folder, d.trialSpec())
	if err == nil {
		detail := fmt.Sprintf("started cold and ran a command in %d ms, on Linux %s", took.Milliseconds(), kernel)
		d.add(Finding{Check: "sandbox", Verdict: Passed, Detail: detail})
	}
	return err
}

// tryCommand returns the kernel's version as a new sandbox tells it, and how long that has taken.
func (d *doctor) tryCommand(
	ctx context.Context, folder string, spec runtime.Spec,
) (kernel string, took time.Duration, err error) {
	began := time.Now()
	err = d.sandboxes.Try(spec, func(s *sandbox.Sandbox) error {
		p := process.Logs{Folder: folder, Cap: outlog.MinCap}.New(s.Name, func(outlog.Ending) {})
		prepared, err := p.Prepare(s.Guest, guestapi.Start{Script: "touch /work/file && uname -r", Sole: true})
		if err != nil {
			return err
		}
		if err := prepared.Run(); err != nil {
			return err
		}
		p.Wait(ctx, guestclient.CallTimeout)
		took = time.Since(began)
		result, err := p.Summary(1024)
		if err != nil {
			return err
		}
		if result.Reason != api.ReasonExited || *result.ExitCode != 0 {
			return fmt.Errorf("a command in the sandbox failed: %s", result.Stderr)
		}
		kernel = strings.TrimSpace(result.Stdout)
		return nil
	})
	return kernel, took, err
}

// needsLoader reports whether a program is dynamically linked. As the guest, it would find only an image's libraries.
func needsLoader(program string) bool {
	var file *elf.File
	var err error
	if guest := image.EmbeddedGuest(); guest != nil {
		file, err = elf.NewFile(guest)
	} else {
		file, err = elf.Open(program) // which sandboxes then run as their guest
	}
	if err != nil {
		return false
	}
	defer file.Close()
	return slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
