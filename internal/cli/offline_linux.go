package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sublet-sh/sublet/internal/control/backup"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/server"
	"github.com/sublet-sh/sublet/internal/state"
)

// These commands work on a state folder that no server is using.

func (a *app) restoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "restore FILE", Short: "Fill a new state folder from a backup", Args: takes(1, 1),
		Long: `Fill a new state folder from a backup, or from stdin if FILE is "-". It replaces
nothing: the folder must have no database yet. Run it as the user who will run the server.
It revokes the backup's tokens, and writes a new admin.token and default.token.`,
		Example: "  sublet restore sublet.tar.gz --state /srv/sublet\n  cp master.key /srv/sublet/",
	}
	var options backup.Options
	command.Flags().BoolVar(&options.KeepTokens, "keep-tokens", false,
		"let the backup's tokens work, even those that were revoked after it was made")
	// No variable may revive tokens, so only this flag is read from the environment, as the server reads it.
	shared := pflag.NewFlagSet("", pflag.ContinueOnError)
	firstHostID := shared.Int("first-host-id", ids.DefaultFirst, "as root, the first host `id` that the server will have")
	command.Flags().AddFlagSet(shared)
	command.RunE = func(command *cobra.Command, args []string) error {
		folder, err := a.folder()
		if err = cmp.Or(err, flagsFromEnvironment(shared)); err != nil {
			return err
		}
		if options.Space, err = server.EnterToRestore(folder, *firstHostID); err != nil {
			return err
		}
		file, err := openInput(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		meter := showProgress(file, 0)
		restored, err := server.Restore(command.Context(), folder, meter, options)
		meter.finish()
		if err != nil {
			return err
		}
		return a.print(restored, describeRestored(restored, folder))
	}
	return command
}

func describeRestored(r backup.Restored, folder state.Folder) string {
	lines := []string{fmt.Sprintf("Restored %s, %s, %s, %s, %s and %s in %s, as of %s.",
		count(r.Projects, "project"), count(r.Workspaces, "workspace"), count(r.Sandboxes, "sandbox"),
		count(r.Snapshots, "snapshot"), count(r.Images, "image"), count(r.Secrets, "secret"), folder, ago(r.CreatedAt))}
	if r.TokensRevoked {
		lines = append(lines, `The backup's tokens are revoked. The folder has new token files, `+
			`and "sublet token create" makes others.`)
	}
	if r.NeedsKey {
		lines = append(lines, fmt.Sprintf("The server needs the master key of that time, as %s or in %s.",
			folder.Path(vault.KeyFile), vault.KeyVariable))
	}
	for _, difference := range r.Differences {
		lines = append(lines, "Not as it was: "+difference+".")
	}
	return strings.Join(lines, "\n")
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
