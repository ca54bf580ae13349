package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/server"
	"github.com/sublet-sh/sublet/internal/state"
)

// These commands work on a state folder that no server is using.

func (a *app) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use: "restore FILE", Short: "Fill a new state folder from a backup", Args: takes(1, 1),
		Long: `Fill a new state folder from a backup, or from stdin if FILE is "-". It replaces
nothing: the folder must have no database yet.`,
		Example: "  sublet restore sublet.tar.gz --state /srv/sublet\n  cp master.key /srv/sublet/",
		RunE: func(command *cobra.Command, args []string) error {
			folder, err := a.folder()
			if err != nil {
				return err
			}
			file, err := openInput(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			meter := showProgress(file, 0)
			restored, err := server.Restore(command.Context(), folder, meter)
			if meter.finish(); err != nil {
				return err
			}
			line := fmt.Sprintf("Restored %s, %s and %s in %s, as of %s.", count(restored.Projects, "project"),
				count(restored.Workspaces, "workspace"), count(restored.Secrets, "secret"), folder, ago(restored.CreatedAt))
			if restored.NeedsKey {
				line += fmt.Sprintf("\nThe server needs the master key of that time, as %s or in %s.", folder.Path(vault.KeyFile), vault.KeyVariable)
			}
			return a.print(restored, line)
		},
	}
}

func (a *app) migrateCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "migrate", Short: "Move a stopped server's records to PostgreSQL, to make it a cluster's first node", Args: takes(0, 0),
		Long: `Move a stopped server's records to the empty database that SUBLET_DATABASE_URL names.
Its workspaces, snapshots, output and running sandboxes stay where they are, as the node's.`,
		Example: "  sublet stop\n  SUBLET_DATABASE_URL=postgres://sublet@db/sublet sublet migrate --node-name first",
	}
	name := command.Flags().String("node-name", "", "the `name` that the node is to have (default the machine's)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		folder, err := a.folder()
		if err = cmp.Or(err, flagsFromEnvironment(command.LocalFlags())); err != nil {
			return err
		}
		done, err := server.Migrate(command.Context(), folder, *name)
		if err != nil {
			return err
		}
		return a.print(done, fmt.Sprintf("Moved %s, and kept the old file as %s.\nStart the node %s with the same %s. Give every node the master key, which is in %s unless you had set it, as %s.",
			count(int(done.Records), "record"), done.OldDatabase, done.Node, state.DatabaseVariable, folder.Path(vault.KeyFile), vault.KeyVariable))
	}
	return command
}

func (a *app) secretResetVault() *cobra.Command {
	command := &cobra.Command{Use: "reset-vault --yes", Short: "Delete every secret, so that a server whose master key is lost can start", Args: takes(0, 0)}
	sure := command.Flags().BoolP("yes", "y", false, "confirm that the secrets of every project are to be deleted")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if !*sure {
			return errors.New("this deletes for good the secrets of every project, the masks of its workspaces and snapshots, and its queued jobs; pass --yes to go on")
		}
		folder, err := a.folder()
		if err == nil {
			err = server.ResetVault(command.Context(), folder)
		}
		if err != nil {
			return err
		}
		return a.print(struct{}{}, "Deleted every secret. The next start takes the master key that it finds, or makes one.")
	}
	return command
}
