// Sublet turns a Linux machine into a sandbox service for AI agents. This one
// binary is the CLI, the server, and the first process of every sandbox.
package main

import (
	"os"

	"github.com/sublet-sh/sublet/internal/cli"
	"github.com/sublet-sh/sublet/internal/guest"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

func main() {
	if os.Args[0] == wire.GuestPath {
		guest.Main()
	}
	os.Exit(cli.Main())
}
