package cli

import (
	"context"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

var snapshotColumns = []column[api.Snapshot]{
	{"SNAPSHOT", func(s api.Snapshot) string { return s.SnapshotID }},
	{"NAME", func(s api.Snapshot) string { return s.Name }},
	{"SIZE", func(s api.Snapshot) string { return humanize.IBytes(uint64(s.SizeBytes)) }},
	{"IMAGE", func(s api.Snapshot) string { return s.Image }},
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
		Use: "snapshot SANDBOX", Short: "Save a sandbox's files, though not its memory, and print the snapshot's id", Args: takes(1, 1),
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
	command.Flags().StringVar(&request.Name, "name", "", "a `name` that can stand in for the id")
	return command
}
