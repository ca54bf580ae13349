package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

var snapshotColumns = []column[api.Snapshot]{
	{"SNAPSHOT", func(s api.Snapshot) string { return s.SnapshotID }},
	{"NAME", func(s api.Snapshot) string { return s.Name }},
	{"SIZE", func(s api.Snapshot) string { return humanize.IBytes(uint64(s.SizeBytes)) }},
	{"IMAGE", func(s api.Snapshot) string { return s.Image }},
	{"MEMORY", func(s api.Snapshot) string { return either(s.Memory, "yes", "no") }},
	{"CREATED", func(s api.Snapshot) string { return ago(s.CreatedAt) }},
}

func (a *app) snapshotCommand() *cobra.Command {
	list := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List snapshots, newest first", Args: takes(0, 0)}
	limit := limitFlag(list.Flags())
	list.RunE = a.connected(func(ctx context.Context, s *session, _ []string) error {
		return printList(a, *limit, snapshotColumns, func(page api.Page) (api.List[api.Snapshot], error) {
			return s.ListSnapshots(ctx, api.ListSnapshotsRequest{InProject: s.project, Page: page})
		})
	})
	remove := &cobra.Command{
		Use: "rm SNAPSHOT...", Short: "Delete snapshots", Args: takes(1, -1),
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(id string) (api.Snapshot, string, error) {
				snapshot, err := s.DeleteSnapshot(ctx, api.InSnapshot{InProject: s.project, SnapshotID: id})
				return snapshot, snapshot.SnapshotID, err
			})
		}),
	}
	return group("snapshot", `List and delete the copies that "sublet sandbox snapshot" makes`, list, remove)
}

func (a *app) sandboxSnapshot() *cobra.Command {
	var request api.SnapshotRequest
	command := &cobra.Command{
		Use: "snapshot SANDBOX", Short: "Save a sandbox's files and env, and print the snapshot's id", Args: takes(1, 1),
		Example: "  sublet sandbox snapshot $box --name ready\n  sublet run --snapshot ready --ephemeral -- make test",
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			request.SandboxID = args[0]
			snapshot, err := s.SnapshotSandbox(ctx, request)
			if err != nil {
				return err
			}
			return a.print(snapshot, snapshot.SnapshotID)
		}),
	}
	command.Flags().BoolVar(&request.Memory, "memory", false, "save its processes too; it needs isolation gvisor")
	command.Flags().StringVar(&request.Name, "name", "", "a `name` that can stand in for the id")
	return command
}

func (a *app) sandboxRollback() *cobra.Command {
	return &cobra.Command{
		Use: "rollback SANDBOX SNAPSHOT", Args: takes(2, 2),
		Short:   "Take a sandbox back to a snapshot, and print the id of a new one that has what it had",
		Example: "  undo=$(sublet sandbox rollback $box ready)\n  sublet sandbox rollback $box $undo",
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			request := api.RollbackRequest{InSandbox: api.InSandbox{SandboxID: args[0]}, SnapshotID: args[1]}
			rolled, err := s.RollBackSandbox(ctx, request)
			if err != nil {
				return err
			}
			warnNote(rolled.Note)
			return a.print(rolled, rolled.SnapshotID)
		}),
	}
}

func (a *app) sandboxDiff() *cobra.Command {
	request := api.DiffRequest{Bounded: api.Bounded{MaxBytes: api.LargestMaxBytes}}
	command := &cobra.Command{
		Use: "diff SANDBOX SNAPSHOT [PATH]", Args: takes(2, 3),
		Short: "Show what has changed in a sandbox's /work since a snapshot",
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			request.SandboxID, request.SnapshotID, request.Path = args[0], args[1], strings.Join(args[2:], "")
			diff, err := s.Diff(ctx, request)
			if err != nil {
				return err
			} else if a.json {
				return a.print(diff, "")
			}
			if err = printPatch(strings.NewReader(diff.Diff)); err == nil && diff.More {
				err = errors.New("the patch was cut at 16 MiB; name a path, or pass --stat")
			}
			return err
		}),
	}
	command.Flags().BoolVar(&request.Stat, "stat", false, "only count each file's changed lines")
	return command
}
