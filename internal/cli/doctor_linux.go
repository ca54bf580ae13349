package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/internal/server"
)

func (a *app) doctorCommand() *cobra.Command {
	var config server.Config
	command := &cobra.Command{
		Use: "doctor", Short: "Start a real sandbox, and explain whatever stands in the way", Args: takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if err := a.configure(command, &config); err != nil {
				return err
			}
			findings := server.Examine(command.Context(), config)
			var report []string
			for _, f := range findings {
				report = append(report, fmt.Sprintf("%-8s %-15s %s", f.Verdict, f.Check, f.Detail))
				if f.Cause != "" {
					report = append(report, "  Cause: "+f.Cause, "  Fix:   "+strings.ReplaceAll(f.Fix, "\n", "\n         "))
				}
			}
			if err := a.print(findings, strings.Join(report, "\n")); err != nil || findings[len(findings)-1].Verdict != server.Failed {
				return err
			}
			return &exit{status: 1}
		},
	}
	machineFlags(command.Flags(), &config, true)
	return command
}
