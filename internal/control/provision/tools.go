package provision

import (
	"context"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// wellKnown are the programs whose presence changes how an agent goes about a task.
var wellKnown = []string{
	"bash", "git", "gh", "make", "cmake", "ninja", "gcc", "g++", "clang", "gdb",
	"python3", "python", "pip", "uv", "pytest", "conda", "node", "npm", "npx", "pnpm", "yarn", "bun", "deno",
	"go", "cargo", "rustc", "java", "mvn", "gradle", "dotnet", "ruby", "perl", "php", "Rscript",
	"curl", "wget", "ssh", "rsync", "openssl", "jq", "rg", "patch", "tar", "zip", "unzip", "sqlite3", "psql",
	"ffmpeg", "pandoc", "chromium", "aws", "gcloud", "kubectl", "terraform",
}

// Tools returns the well-known programs that a sandbox has. Only a sandbox can tell, so the first call takes one.
func (p *Provisioner) Tools(ctx context.Context, project string, origin store.Origin) ([]string, error) {
	known, _ := p.tools.Load(origin.Layer)
	if found, ok := known.([]string); ok {
		return found, nil
	}
	// It runs no command, and so needs no stronger isolation.
	work := Work{Subject: api.Event{ProjectID: project}, Isolation: api.IsolationBubblewrap, Origin: origin}
	s, _, err := p.create(ctx, work, nil)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	present, err := s.Guest.Which(ctx, wellKnown)
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(slices.Clone(wellKnown), func(name string) bool {
		return !slices.Contains(present, name)
	})
	p.tools.Store(origin.Layer, found)
	return found, nil
}
