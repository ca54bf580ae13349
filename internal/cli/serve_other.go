//go:build !linux

package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

const useRemote = "to use a server on a Linux machine, set SUBLET_URL and SUBLET_TOKEN"

func checkCanServe() error { return errors.New("a server of your own needs Linux; " + useRemote) }

func (a *app) serveCommand() *cobra.Command { return needsLinux("serve", "Run the server") }
func (a *app) doctorCommand() *cobra.Command {
	return needsLinux("doctor", "Check that sandboxes start")
}
func (a *app) restoreCommand() *cobra.Command {
	return needsLinux("restore", "Fill a state folder from a backup")
}
func (a *app) migrateCommand() *cobra.Command {
	return needsLinux("migrate", "Move a server's records to PostgreSQL")
}
func (a *app) secretResetVault() *cobra.Command {
	return needsLinux("reset-vault", "Delete every secret")
}

// needsLinux stands in for a command of the server's machine, whatever its flags.
func needsLinux(name, short string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short + " (on Linux only)", DisableFlagParsing: true, RunE: func(command *cobra.Command, _ []string) error {
		return fmt.Errorf("%q needs Linux, so run it on the server's machine; %s", command.CommandPath(), useRemote)
	}}
}
