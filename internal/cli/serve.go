//go:build linux

package cli

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sublet-sh/sublet/internal/control/port"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/server"
)

// checkCanServe says whether this machine can have a server of its own.
func checkCanServe() error { return nil }

// machineFlags are the settings that decide how sandboxes are built.
func machineFlags(flags *pflag.FlagSet, config *server.Config, toolchains bool) {
	flags.BoolVar(&config.Toolchains, "toolchains", toolchains, "show the toolchains on the server's PATH (Go, nvm, pyenv, rustup and the like) in sandboxes")
	flags.StringSliceVar(&config.Expose, "expose", nil, "show these host `paths` in sandboxes, read-only")
	flags.BoolVar(&config.Sudo, "sudo", true, "let any command become root of its sandbox with sudo; --sudo=false turns that off")
	flags.BoolVar(&config.HardDiskLimit, "hard-disk-limit", false, "as root, give every sandbox a volume as scratch space, which reserves all of its disk_mb")
	flags.IntVar(&config.FirstHostID, "first-host-id", ids.DefaultFirst, "as root, the first host `id` for sandboxes' users")
}

func (a *app) configure(command *cobra.Command, config *server.Config) (err error) {
	if err := flagsFromEnvironment(command.LocalFlags()); err != nil {
		return err
	}
	config.Version = version()
	config.State, err = a.folder()
	config.FillDefaults()
	return err
}

func (a *app) serveCommand() *cobra.Command {
	config := server.Config{LogCap: 64 << 20, Floors: capacity.Floors{Disk: 512 << 20, Memory: 256 << 20}}
	var background bool
	keepPaused, keepMemory := new(7*24*time.Hour), new(time.Hour)
	command := &cobra.Command{
		Use: "serve", Short: "Run the server in the foreground", Args: takes(0, 0),
		Long: `Run the server in the foreground. Its first start writes default.token and
admin.token in the state folder. Sandboxes and jobs run on when it stops.

Every flag is also a variable: --max-jobs is SUBLET_MAX_JOBS. The vault's key
is in master.key in the state folder, unless SUBLET_MASTER_KEY gives it.
SUBLET_DATABASE_URL names a PostgreSQL, and makes the server a node of its cluster.`,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := a.configure(command, &config); err != nil {
				return err
			}
			config.KeepPaused, config.KeepMemory = *keepPaused, *keepMemory
			if !background {
				return server.Serve(config, func(string) {})
			}
			// Nobody chose the settings, so take those that work without thought.
			config.Toolchains = config.Toolchains || !command.Flag("toolchains").Changed
			config.AnyPort = !command.Flag("listen").Changed
			return server.Serve(config, func(url string) { fmt.Println(url) })
		},
	}
	flags := command.Flags()
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:7700", "the `address` to listen on; beyond loopback it needs TLS, or --plain-http")
	flags.BoolVar(&config.PlainHTTP, "plain-http", false, "listen beyond loopback without TLS, as behind a proxy that ends TLS")
	flags.StringSliceVar(&config.PublicURLs, "public-url", nil, "the `URLs` by which callers reach the server, as behind a proxy; requests for other names are refused")
	flags.StringVar(&config.TLSCertificate, "tls-cert", "", "serve HTTPS with the certificate chain in this `file`, in PEM")
	flags.StringVar(&config.TLSKey, "tls-key", "", "the `file` with the certificate's private key")
	flags.IntVar(&config.MaxRate, "max-rate", 2000, "requests a second that one project may make, with bursts of twice that")
	flags.BoolVar(&config.OAuthDocuments, "oauth-documents", true,
		"let OAuth clients connect by metadata documents; turn it off with no direct route out, and they register")
	flags.StringVar(&config.PortDomain, "port-domain", port.LocalDomain, "the wildcard `domain` for the URLs of sandboxes' ports, or behind a proxy its URL; not one that the API is under")
	flags.StringVar(&config.MetricsListen, "metrics-listen", "", "also serve /metrics on this `address`, with no token")
	flags.StringVar(&config.LogFormat, "log-format", "text", "the log's `form`: text or json")
	flags.TextVar(&config.LogLevel, "log-level", slog.LevelInfo, "the least `level` to log: debug, which has a line for each call, info, warn or error")
	flags.StringVar(&config.NodeName, "node-name", "", "in a cluster, this node's `name` (default the one that it had, or the machine's)")
	flags.StringVar(&config.Advertise, "advertise", "", "the `address` at which the other nodes reach this one (default that of --listen)")
	flags.IntVar(&config.NodeCapacity, "node-capacity", 0, "with this many sandboxes and jobs, send new work to other nodes (default only when short of memory or disk)")
	flags.DurationVar(&config.LostAfter, "lost-after", 15*time.Second, "how long a node may be silent before its work is declared lost")
	flags.DurationVar(&config.DrainTime, "drain-time", 30*time.Second, "how long a node that is told to stop waits for its work to end")
	machineFlags(flags, &config, false)
	flags.IntVar(&config.Spares, "spares", 4, "started sandboxes to keep ready for each project and image in use; 0 turns the pool off")
	flags.IntVar(&config.MaxSandboxes, "max-sandboxes", 256, "live sandboxes that a project may have, unless it has its own limit")
	flags.IntVar(&config.MaxJobs, "max-jobs", 32, "jobs that a project may run at once, unless it has its own limit; more queue")
	flags.IntVar(&config.Resources.CPUCount, "cpu-count", 0, "processors for a sandbox that asks for none (default all)")
	flags.IntVar(&config.Resources.MemoryMB, "memory-mb", 0, "memory in MiB for a sandbox that asks for none (default 4096, or half of the machine's)")
	flags.IntVar(&config.Resources.DiskMB, "disk-mb", 0, "scratch space in MiB for a sandbox that asks for none (default 10240, or half of the disk above its floor)")
	flags.IntVar(&config.Resources.MaxProcesses, "max-processes", 0, "processes and threads for a sandbox that asks for none (default 2048)")
	flags.IntVar(&config.WorkspaceMB, "workspace-mb", 20480, "what each workspace may hold in MiB, unless its project has its own limit")
	flags.IntVar(&config.SnapshotMB, "snapshot-mb", 20480, "what a project's images, snapshots and kept sandboxes may take together in MiB, unless it has its own limit")
	flags.IntVar(&config.ImagesMB, "images-mb", 51200, "what all container images may take together in MiB")
	flags.Var(period{&keepPaused}, "keep-paused", "how long a sandbox with no name may stay paused before it ends (default 7d)")
	flags.Var(period{&keepMemory}, "keep-memory", "how long a sandbox that fell asleep with no port open keeps its processes, before it goes to disk (default 1h)")
	flags.Var((*byteSize)(&config.Floors.Disk), "min-free-disk", "hold new work back when less of the state folder's disk is free")
	flags.Var((*byteSize)(&config.Floors.Memory), "min-free-memory", "hold new work back when less memory is free")
	flags.Var((*byteSize)(&config.LogCap), "log-cap", "output to keep for each command")
	flags.Var(period{&config.Keep.Records}, "keep-records", "how long to keep ended sandboxes, processes and jobs; 0 for ever (default as last set, or 30d)")
	flags.Var(period{&config.Keep.Logs}, "keep-logs", "how long to keep the output of ended commands; 0 for ever (default as last set, or 7d)")
	flags.Var(period{&config.Keep.Audit}, "keep-audit", "how long to keep audit events; 0 for ever (default as last set, or 90d)")
	flags.BoolVar(&background, "background", false, "started by another command, which reads the URL from stdout")
	flags.BoolVar(&config.Paused, "paused", false, `start no queued job, for "sublet stop --all"`)
	flags.Lookup("background").Hidden, flags.Lookup("paused").Hidden = true, true
	return command
}
