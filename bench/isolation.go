package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
)

// workloads run from those that hardly enter the kernel to those that do little else.
var workloads = [][2]string{
	{"a Python loop", "/usr/bin/python3 -c 'for n in range(20_000_000): n * n'"},
	{"Python importing json, asyncio and ssl", "/usr/bin/python3 -c 'import json, asyncio, ssl'"},
	{
		"writing, searching and deleting 2,000 files",
		"mkdir small && head -c 2000000 text | split -b 1000 - small/ && grep -rc PASS small >/dev/null && rm -r small",
	},
	{"200 short processes", "for i in {1..200}; do /bin/true; done"},
}

// isolation sets a sandbox under gVisor beside one under bubblewrap.
func (b *bench) isolation(ctx context.Context) error {
	s, err := b.server()
	if err != nil {
		return err
	}
	cold, err := b.server("--spares", "0")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	folder, folderErr := b.folder()
	source, sourceErr := listen(ctx, sendAll)
	policy := api.Network{AllowHosts: []string{egress.HostAlias, "127.0.0.1:" + source}}
	_, err = s.admin.SetNetwork(ctx, api.SetNetworkRequest{InProject: project, Network: policy})
	if err := errors.Join(folderErr, sourceErr, err); err != nil {
		return err
	}
	var quick, slow [2][]*measure
	for i, isolation := range []api.Isolation{api.IsolationGVisor, api.IsolationBubblewrap} {
		request := api.CreateSandboxRequest{Isolation: isolation, TimeoutS: 3600}
		online := request
		online.Network = new(true)
		sandbox, err := s.CreateSandbox(ctx, online)
		if err := errors.Join(err, s.sh(ctx, sandbox, makeText+"; sync text")); err != nil {
			return err
		}
		quick[i] = []*measure{
			settling(s.createAndExec("create and first exec", &request)),
			settling(cold.createAndExec("the same, pool off", &request)),
			s.exec("rent_exec of true", sandbox),
		}
		slow[i] = s.heavyWork(sandbox, filepath.Join(folder, "copy"), source)
	}
	settle()
	return errors.Join(b.compare(ctx, 10, paired(quick)...), b.compare(ctx, 60, paired(slow)...))
}

func paired(measures [2][]*measure) (rows []comparison) {
	for i, floor := range measures[1] {
		floor.name = "under bubblewrap"
		rows = append(rows, comparison{measures[0][i], floor, 0})
	}
	return rows
}

func (s *server) heavyWork(sandbox api.Sandbox, file, source string) (measures []*measure) {
	for _, w := range workloads {
		measures = append(measures, &measure{name: w[0], run: func(ctx context.Context) error { return s.sh(ctx, sandbox, w[1]) }})
	}
	output, download := s.output("1 GiB of output", sandbox, saveAs(file)), s.download("a file of 1 GiB, down", sandbox, saveAs(file))
	remove := func(context.Context) error { return os.Remove(file) }
	output.tidy, download.tidy = remove, remove
	return append(measures, output, download, s.relayed("1 GiB in, through the relay", sandbox, receiveAll(source)))
}

// idleMemory reports what one more sandbox takes under each isolation.
func (b *bench) idleMemory(ctx context.Context) error {
	const count, rest = 40, 5 * time.Second
	for _, isolation := range []api.Isolation{api.IsolationGVisor, api.IsolationBubblewrap} {
		s, err := b.server("--spares", "0", "--max-sandboxes", "100")
		if err != nil {
			return err
		}
		used := func() int64 {
			time.Sleep(rest)
			return memoryOfFamily(s.pid())
		}
		var before int64
		for i := range 1 + count {
			sandbox, err := s.CreateSandbox(ctx, api.CreateSandboxRequest{Isolation: isolation})
			if err := errors.Join(err, s.execTrue(ctx, sandbox)); err != nil {
				return err
			}
			if i == 0 {
				before = used() // once what all of them share is there
			}
		}
		fmt.Printf("An idle sandbox under %s takes %.1f MiB.\n", isolation, float64(used()-before)/1024/count)
	}
	return nil
}
