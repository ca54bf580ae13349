package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/state"
)

func (a *app) stopCommand() *cobra.Command {
	var request api.StopRequest
	command := &cobra.Command{
		Use: "stop", Short: "Stop the server; its sandboxes run on unless you pass --all", Args: takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			local := !isRemote()
			folder, err := a.folder()
			if err == nil && local {
				err = checkCanServe()
			}
			if err != nil {
				return err
			}
			if local && !needsStopping(folder, request.All) {
				return a.print(api.Stopped{}, "No server is running.")
			}
			a.stopping = true
			c, err := a.dialAsAdmin()
			if err != nil {
				return err
			}
			stopped, err := impatient(c).StopServer(command.Context(), request)
			if err == nil && local {
				err = folder.AwaitStop()
			}
			if err != nil {
				return err
			}
			if !request.All {
				return a.print(stopped, `Stopped the server. Its sandboxes and jobs run on; "sublet stop --all" ends them.`)
			}
			return a.print(stopped, fmt.Sprintf("Stopped the server, and ended %s and %s.%s",
				count(stopped.Sandboxes, "sandbox"), count(stopped.Jobs, "job"),
				either(stopped.Sandboxes > 0, " Sandboxes that sleep keep their files.", "")))
		},
	}
	command.Flags().BoolVar(&request.All, "all", false, "also end every sandbox and job; those that sleep, or are on disk, keep their files")
	return command
}

// needsStopping reports whether a server runs or, with all, has left sandboxes
// that a new one must adopt in order to end them.
func needsStopping(folder state.Folder, all bool) bool {
	_, running, err := folder.Server()
	left, _ := os.ReadDir(folder.Path(state.Sandboxes))
	return err != nil || running || all && len(left) > 0
}
