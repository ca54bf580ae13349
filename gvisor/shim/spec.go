package shim

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/gvisorapi"
)

// Places in the jail's own tmpfs.
const (
	sidecars = "/run/bin"
	// errorLog and panicLog take why gVisor's processes have failed.
	errorLog, panicLog = "/run/errors", "/run/panic"
)

var flags = []string{
	"--root=/run/runsc", "--log=" + errorLog, "--panic-log=" + panicLog,
	"--platform=systrap",
	// The server has made the host's cgroup. Inside, the guest freezes and counts commands with gVisor's own.
	"--ignore-cgroups", "--in-sandbox-cgroup=v2", "--host-settings=ignore",
	// The files are the host's own overlays, in which the server mounts folders later, and which it copies as they are.
	// So gVisor keeps no change to itself, and trusts nothing that it has cached.
	"--overlay2=none", "--file-access=shared",
	// The shim adds an interface itself. A connection through it cannot go on in a sandbox that is restored.
	"--network=none", "--gofer-network-namespace=new", "--allow-live-tcp-migration=false",
	"--signal-unkillable-policy=linux",
	// Nothing in the spec is a caller's, and a copy may have another size.
	"--restore-spec-validation=ignore",
}

func newConfig() (*config.Config, error) {
	set := flag.NewFlagSet(gvisorapi.Program, flag.ContinueOnError)
	config.RegisterFlags(set)
	if err := set.Parse(flags); err != nil {
		return nil, err
	}
	return config.NewFromFlags(set)
}

func newSpec(size gvisorapi.Size) *specs.Spec {
	// The guest needs the last two to set the sandbox up, and no command gets them.
	// Without CAP_SETFCAP, root could not be root in a user namespace that it makes.
	capabilities := slices.Concat(guestapi.RootCapabilities, []string{"CAP_SETFCAP", "CAP_SETPCAP", "CAP_SYS_ADMIN"})
	tmpfs := func(at string, options ...string) specs.Mount {
		return specs.Mount{Type: "tmpfs", Source: "tmpfs", Destination: at, Options: append(options, "nosuid", "nodev")}
	}
	return &specs.Spec{
		Version:  specs.Version,
		Hostname: guestapi.Hostname,
		Root:     &specs.Root{Path: gvisorapi.Root},
		Process: &specs.Process{
			Args: []string{guestapi.GuestPath},
			// With HOME set, gVisor does not read the sandbox's /etc/passwd to find it.
			Env:             []string{guestapi.OwnKernel, "GOMAXPROCS=2", "HOME=/"},
			Cwd:             "/",
			NoNewPrivileges: true,
			Capabilities: &specs.LinuxCapabilities{
				Bounding: capabilities, Effective: capabilities, Permitted: capabilities,
			},
			Rlimits: []specs.POSIXRlimit{{Type: "RLIMIT_CORE"}},
		},
		Mounts: []specs.Mount{
			tmpfs("/dev/shm", "mode=1777", fmt.Sprint("size=", guestapi.SharedMemoryBytes(size.MemoryBytes))),
			// The host's would not be part of an image.
			tmpfs(guestapi.TrustFolder, "mode=0755", "size=8m", "noexec"),
			// gVisor skips a type that it does not know. With no entry, it would hide an empty /tmp behind a tmpfs.
			{Type: "unmounted", Destination: "/tmp"},
		},
		Linux: &specs.Linux{},
	}
}
