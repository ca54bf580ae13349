package cli

import (
	"testing"

	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/network"
)

func TestWordsAreTheServers(t *testing.T) {
	for _, pair := range [][2]string{
		{defaultProject, project.Default},
		{masterKeyFile, vault.KeyFile},
		{secretNamePattern, vault.NamePattern},
		{stillPulling, catalog.StillPulling},
		{offlineHint, network.OfflineHint},
	} {
		if pair[0] != pair[1] {
			t.Errorf("the CLI has %q, and the server %q", pair[0], pair[1])
		}
	}
}
