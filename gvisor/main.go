// Sublet-gvisor gives Sublet's sandboxes a kernel of their own. Only a server starts it; see docs/gvisor.md.
//
// It is all of gVisor's programs in one, and the shim that runs them. The name under which it is started says which.
package main

import (
	"fmt"
	"os"

	"gvisor.dev/gvisor/runsc/cli"
	"gvisor.dev/gvisor/runsc/cmd"
	"gvisor.dev/gvisor/runsc/cmd/util"
	"gvisor.dev/gvisor/runsc/gvisorbinaries"

	"github.com/sublet-sh/sublet/gvisor/sentry"
	"github.com/sublet-sh/sublet/gvisor/shim"
	"github.com/sublet-sh/sublet/internal/gvisorapi"
)

func main() {
	switch name := os.Args[0]; {
	case name == "runsc-sandbox":
		sentry.Main()
	case name == gvisorbinaries.ProcUmounter.Name:
		exit(sentry.UnmountProc())
	case name == "runsc-gofer":
		cli.Run(nil, map[util.SubCommand]string{new(cmd.Gofer): ""}, nil)
	case len(os.Args) == 2 && os.Args[1] == "--version":
		fmt.Printf(gvisorapi.VersionFormat, shim.GVisorVersion(), gvisorapi.Version)
	case name == gvisorapi.ShimPath && os.Getpid() == 1:
		exit(shim.Run())
	default:
		fmt.Fprintln(os.Stderr, "sublet-gvisor is started by a Sublet server, which finds it beside sublet or on PATH")
		os.Exit(2)
	}
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "sublet-gvisor:", err)
		os.Exit(1)
	}
}
