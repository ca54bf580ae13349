package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

func (a *app) auditCommand() *cobra.Command {
	request := api.ExportEventsRequest{Bounded: api.Bounded{MaxBytes: api.LargestMaxBytes}}
	command := &cobra.Command{
		Use: "audit", Short: "Tell what was done, by whom, and what was refused", Args: takes(0, 0),
		Long: `Tell what was done, oldest first: in every project, unless you name one.
With --json, it prints JSON Lines.`,
		Example: `  sublet audit --since 1h --kind refusal
  sublet audit --sandbox $box --with-output
  sublet audit --project ci --last 10 --follow
  sublet audit --json > audit.jsonl`,
		RunE: a.asAdmin(func(ctx context.Context, s *session, _ []string) error {
			request.ProjectID = a.project
			if !a.json {
				return s.ExportEvents(ctx, request, printEvent)
			}
			lines := json.NewEncoder(os.Stdout)
			lines.SetEscapeHTML(false)
			return s.ExportEvents(ctx, request, func(e api.Event) error { return lines.Encode(e) })
		}),
	}
	flags := command.Flags()
	flags.Var(moment{&request.Since, -1}, "since", "only from this long ago, such as 2h, or from a time in RFC 3339")
	flags.Var(moment{&request.Until, -1}, "until", "only up to this long ago, or up to a time")
	flags.StringVar((*string)(&request.Kind), "kind", "", "only this `kind`: sandbox, command, file, workspace, snapshot, "+
		"image, secret, network, port, session, oauth, refusal, admin, or one such as file.write")
	flags.StringVar(&request.TokenID, "token", "", "only the token with this `id`")
	flags.StringVar(&request.SandboxID, "sandbox", "", "only the sandbox with this `id`")
	flags.StringVar(&request.JobID, "job", "", "only the job with this `id`")
	flags.IntVarP(&request.Last, "last", "n", 0, "only the newest `count` events")
	flags.BoolVarP(&request.Follow, "follow", "f", false, "keep printing events as they happen")
	flags.BoolVar(&request.WithOutput, "with-output", false, "add what each command printed")
	return command
}

// printEvent prints one line, and below it a message or the output. Each of those lines is marked, so that none can pass for an event.
func printEvent(e api.Event) error {
	line := fmt.Sprintf("%s  %-10s  %-26s  %-26s  %-17s  %s", e.Time.Local().Format(time.DateTime),
		cmp.Or(e.ProjectID, "-"), cmp.Or(e.TokenID, "-"), cmp.Or(e.SandboxID, e.JobID, "-"), e.Kind, detailOf(e))
	var told strings.Builder
	fmt.Fprintln(&told, oneLine(line))
	if e.Message != "" {
		fmt.Fprintln(&told, "    !", oneLine(e.Message))
	}
	for printed := range strings.Lines(e.Output) {
		fmt.Fprintln(&told, "    |", harmless(strings.ReplaceAll(strings.TrimRight(printed, "\r\n"), "\t", "    ")))
	}
	_, err := os.Stdout.WriteString(told.String())
	return err
}

func detailOf(e api.Event) string {
	parts := []string{outcomeCell(api.Outcome{Reason: api.Reason(e.Outcome), ExitCode: e.ExitCode, Signal: e.Signal, LimitReached: e.LimitReached}, "")}
	if e.Command == "" && e.Secret == "" || e.Kind == api.KindRefusal || e.Kind == api.KindAdminProject {
		parts = append(parts, e.Operation)
	}
	if e.Kind == api.KindCommandEnd {
		e.Command = commandCell(e.Command) // its start has all of it
	}
	if e.Address != "" && !strings.Contains(e.Host, e.Address) {
		e.Host += " at " + e.Address
	}
	if e.SentBytes != nil && e.ReceivedBytes != nil {
		e.Host += fmt.Sprintf("  sent %s, received %s", humanize.IBytes(uint64(*e.SentBytes)), humanize.IBytes(uint64(*e.ReceivedBytes)))
	}
	delete(e.Arguments, "idempotency_key") // which the client gives to most calls, and tells a reader nothing
	parts = append(parts, e.Host, e.Secret, labelsCell(e.Arguments), strings.TrimPrefix(e.Command, asProgram))
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "  ")
}
