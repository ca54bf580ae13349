package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

func (a *app) sandboxWait() *cobra.Command {
	command := &cobra.Command{
		Use: "wait SANDBOX PROCESS", Short: "Wait for a process to end, and exit with its status", Args: takes(2, 2),
		Example: "  web=$(sublet sandbox start $box -- python3 -m http.server 8000)\n" +
			"  sublet sandbox wait $box $web --port 8000",
	}
	port := command.Flags().String("port", "", "wait instead until this TCP `port` of the sandbox takes a connection")
	command.RunE = a.attached(func(ctx context.Context, s *session, args []string) (err error) {
		var request api.ProcessOutputRequest
		request.SandboxID, request.ProcessID, request.MaxBytes = args[0], args[1], 1
		if *port == "" {
			request.WaitForExit = true
		} else if request.WaitForPort, err = parsePort(*port); err != nil {
			return err
		}
		for {
			out, err := s.ProcessOutput(ctx, request)
			switch {
			case err != nil:
				return err
			case out.Listening != nil && *out.Listening:
				return nil
			case out.Running:
			case request.WaitForExit:
				return exitFor(out.Outcome)
			default:
				return fmt.Errorf("the process has ended, and nothing listens on port %d; "+
					`"sublet sandbox logs" has what it printed`, request.WaitForPort)
			}
		}
	})
	return command
}
