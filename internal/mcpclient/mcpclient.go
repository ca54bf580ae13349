// Package mcpclient knows how MCP clients differ, for the server's /mcp and for "sublet mcp".
package mcpclient

import "slices"

// The forms in which a client can get the results of tools.
const (
	// Text is content blocks alone, from tools that declare no output schema.
	Text = "text"
	// Both is content blocks and structuredContent.
	Both = "both"
)

// preferStructured are the clients that give their model structuredContent in place of the text,
// if a result has both. Codex then drops pictures too.
var preferStructured = []string{"claude-code", "codex-mcp-client"}

// ResultsFor returns the form that brings text and pictures to the model of the named client.
func ResultsFor(client string) string {
	if slices.Contains(preferStructured, client) {
		return Text
	}
	return Both
}
