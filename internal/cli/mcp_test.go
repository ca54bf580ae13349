package cli

import "testing"

func TestThePrintedMCPURLHasOneSlash(t *testing.T) {
	for _, server := range []string{"https://sublet.example.com", "https://sublet.example.com/"} {
		if got := mcpURL(server, nil); got != "https://sublet.example.com/mcp" {
			t.Errorf("for %s, got %s", server, got)
		}
	}
}
