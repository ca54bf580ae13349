package cli

import (
	"testing"

	"github.com/sublet-sh/sublet/internal/core/catalog"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/core/uplink"
	"github.com/sublet-sh/sublet/internal/core/vault"
)

func TestWordsAreTheServers(t *testing.T) {
	for _, pair := range [][2]string{
		{defaultProject, project.Default},
		{masterKeyFile, vault.KeyFile},
		{secretNamePattern, vault.NamePattern},
		{stillPulling, catalog.StillPulling},
		{offlineHint, uplink.OfflineHint},
	} {
		if pair[0] != pair[1] {
			t.Errorf("the CLI has %q, and the server %q", pair[0], pair[1])
		}
	}
}
