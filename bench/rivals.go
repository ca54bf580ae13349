package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/sublet-sh/sublet/internal/node/image"
)

// containerConfig is about what bare bwrap does, less the user and cgroup namespaces: the host's programs read-only, /proc and /dev.
// The arguments are JSON.
func containerConfig(cgroup, args string) string {
	return `{
	"ociVersion": "1.0.2", "root": {"path": "root", "readonly": true},
	"process": {"args": ` + args + `, "env": ["PATH=/usr/bin", "LANG=` + image.Locale() + `"], "cwd": "/", "noNewPrivileges": true},
	"mounts": [
		{"destination": "/proc", "type": "proc", "source": "proc"},
		{"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
		{"destination": "/usr", "type": "bind", "source": "/usr", "options": ["rbind", "ro"]}],
	"linux": {"cgroupsPath": "` + cgroup + `", "namespaces": [{"type": "pid"}, {"type": "network"}, {"type": "ipc"}, {"type": "uts"}, {"type": "mount"}]}
}`
}

const srtConfig = `{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}`

// rivals measures those that are installed on the same command, and says which are not.
func (b *bench) rivals(ctx context.Context) (rivals []*measure, err error) {
	folder, err := b.folder()
	if err != nil {
		return nil, err
	}
	setUp := exec.CommandContext(ctx, "sh", "-c", `mkdir root && ln -s usr/lib usr/lib64 usr/bin root && printf %s "$0" > config.json && printf %s "$1" > srt.json`,
		containerConfig("sublet-bench", `["bash", "-c", "true"]`), srtConfig)
	if setUp.Dir = folder; setUp.Run() != nil {
		return nil, fmt.Errorf("cannot write the rivals' settings in %s", folder)
	}
	var rows []comparison
	bwrap := bareBubblewrap()
	for _, rival := range [][]string{
		{"runc run", "runc", "--root", filepath.Join(folder, "runc"), "run", "--bundle", folder, "bench"},
		{"srt", "srt", "--settings", filepath.Join(folder, "srt.json"), "bash", "-c", "true"},
	} {
		m := &measure{name: rival[0], run: func(ctx context.Context) error {
			command := exec.CommandContext(ctx, rival[1], rival[2:]...)
			command.Dir, command.Env = folder, append(os.Environ(), "HOME="+folder, "LANG="+image.Locale())
			return command.Run()
		}}
		if err := m.run(ctx); err != nil {
			fmt.Printf("%s is left out: %v\n", m.name, err)
			continue
		}
		rivals, rows = append(rivals, m), append(rows, comparison{m, bwrap, 0})
	}
	return rivals, b.compare(ctx, 8, rows...)
}
