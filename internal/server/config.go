package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/port"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/state"
)

// Config is the server's settings. The CLI's flags say what each means.
type Config struct {
	State   state.Folder
	Version string

	Listen string
	// AnyPort takes a free port if Listen's is taken.
	AnyPort bool
	// Paused starts no queued job, for a server that is there only to end things.
	Paused bool

	PortDomain             string
	PublicURLs             []string
	TLSCertificate, TLSKey string
	// PlainHTTP lets it listen beyond loopback without TLS.
	PlainHTTP bool
	MaxRate   int

	OAuthDocuments bool

	MetricsListen string
	LogLevel      slog.Level
	LogFormat     string

	NodeName, Advertise  string
	NodeCapacity         int
	LostAfter, DrainTime time.Duration

	Toolchains  bool
	Expose      []string
	Sudo        bool
	FirstHostID int

	Spares       int
	MaxSandboxes int
	MaxJobs      int
	Resources    api.Resources
	// HardDiskLimit gives every sandbox a volume.
	HardDiskLimit bool
	WorkspaceMB   int
	SnapshotMB    int
	ImagesMB      int
	KeepPaused    time.Duration
	KeepMemory    time.Duration
	Floors        capacity.Floors
	LogCap        int64
	Keep          audit.RetentionPeriods
}

const minDiskMB = 8

// FillDefaults fills in what the operator has not chosen for a sandbox. It needs State and Floors.
func (c *Config) FillDefaults() {
	r := &c.Resources
	r.CPUCount = cmp.Or(r.CPUCount, runtime.NumCPU())
	r.MemoryMB = cmp.Or(r.MemoryMB, min(int(capacity.TotalMemory()>>20)/2, 4096))
	r.DiskMB = cmp.Or(r.DiskMB, c.defaultDiskMB())
	r.MaxProcesses = cmp.Or(r.MaxProcesses, 2048)
}

// defaultDiskMB is lower on a small disk, so that one sandbox cannot bring that to its floor.
func (c *Config) defaultDiskMB() int {
	const least, most = 64, 10240
	// The state folder may not exist yet.
	for folder := string(c.State); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if space, err := disk.SpaceAt(folder); err == nil {
			return min(max(int((space.Size-c.Floors.Disk)>>20)/2, least), most)
		}
	}
	return most
}

func (c Config) check() error {
	const maxCount = 100_000
	switch {
	case c.Spares < 0 || c.Spares > 1000:
		return fmt.Errorf("--spares must be from 0 to %d", 1000)
	case c.MaxSandboxes < 1 || c.MaxSandboxes > maxCount:
		return fmt.Errorf("--max-sandboxes must be from 1 to %d", maxCount)
	case c.MaxJobs < 1 || c.MaxJobs > maxCount:
		return fmt.Errorf("--max-jobs must be from 1 to %d", maxCount)
	case c.Resources.CPUCount < 1 || c.Resources.MemoryMB < 32 || c.Resources.DiskMB < minDiskMB ||
		c.Resources.MaxProcesses < 8 || c.WorkspaceMB < 1:
		return errors.New("--cpu-count and --workspace-mb must be at least 1, " +
			"--memory-mb 32, and --disk-mb and --max-processes 8")
	case c.Resources.CPUCount > 1024 || c.Resources.MemoryMB > 1<<22 || c.Resources.DiskMB > 1<<21 ||
		c.Resources.MaxProcesses > 250_000 || c.WorkspaceMB > 1<<30:
		return errors.New("--cpu-count can be at most 1024, --memory-mb 4 TiB, " +
			"--disk-mb 2 TiB, --max-processes 250000 and --workspace-mb 1 PiB")
	case c.SnapshotMB < 0 || c.SnapshotMB > 1<<30 || c.ImagesMB < 0 || c.ImagesMB > 1<<30:
		return errors.New("--snapshot-mb and --images-mb must be from 0 to 1 PiB")
	case c.KeepPaused < time.Second || c.KeepPaused > 3650*24*time.Hour:
		return errors.New("--keep-paused must be from 1s to 3650d")
	case c.KeepMemory < time.Second || c.KeepMemory > 3650*24*time.Hour:
		return errors.New("--keep-memory must be from 1s to 3650d")
	case (c.TLSCertificate == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case c.LogFormat != "text" && c.LogFormat != "json":
		return errors.New("--log-format must be text or json")
	case c.LostAfter < 3*time.Second || c.LostAfter > time.Hour ||
		c.DrainTime < 0 || c.DrainTime > 24*time.Hour || c.NodeCapacity < 0:
		return errors.New("--lost-after must be from 3s to 1h, " +
			"--drain-time from 0 to 24h, and --node-capacity at least 0")
	case c.Advertise != "" && !isHostAndPort(c.advertised(1)):
		return errors.New("--advertise must be an IP address, or a host and a port such as 10.0.0.5:7700")
	case c.MaxRate < 1 || c.MaxRate > 1_000_000:
		return fmt.Errorf("--max-rate must be from 1 to %d", 1_000_000)
	case c.LogCap < outlog.MinCap || c.LogCap > outlog.MaxCap:
		return fmt.Errorf("--log-cap must be from %d KiB to %d TiB", outlog.MinCap>>10, outlog.MaxCap>>40)
	}
	if _, err := port.ParseSite(c.PortDomain, 1, false); err != nil {
		return fmt.Errorf("--port-domain: %w", err)
	}
	return nil
}

// advertised gives a port to a bare IP address, which is all that Kubernetes can tell a pod in either family.
func (c Config) advertised(port uint16) string {
	if address, err := netip.ParseAddr(c.Advertise); err == nil {
		return netip.AddrPortFrom(address, port).String()
	}
	return c.Advertise
}

func isHostAndPort(text string) bool {
	parsed, err := url.Parse("http://" + text)
	return err == nil && parsed.Host == text && parsed.Hostname() != "" && parsed.Port() != ""
}

func (c Config) publicURLs() (urls []*url.URL, err error) {
	site, _ := port.ParseSite(c.PortDomain, 1, false)
	for _, text := range c.PublicURLs {
		parsed, err := url.Parse(text)
		if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" ||
			strings.Trim(parsed.Path, "/") != "" {
			return nil, errors.New("--public-url must look like https://sublet.example.com, with no path")
		}
		if _, reserved := site.Locate(parsed.Host); reserved {
			return nil, errors.New("--public-url lies below --port-domain, where every name is a sandbox's; " +
				"give the ports a domain of their own")
		}
		urls = append(urls, parsed)
	}
	return urls, nil
}
