// Sublet turns a Linux machine into a sandbox service for AI agents. This one binary is the CLI and the server.
// Built without an embedded sublet-guest, it is also the first process, sudo and SFTP server of every sandbox.
// On macOS it is the CLI alone, for a server elsewhere.
package main

import (
	"os"

	_ "github.com/sublet-sh/sublet/cmd/sublet/inside" // which may never return
	"github.com/sublet-sh/sublet/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
