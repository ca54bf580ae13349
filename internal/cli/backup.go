package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Save all that the server keeps in one archive", Args: takes(1, 1),
		Long: `Save the records, workspaces, drafts, snapshots, imported images, sleeping sandboxes and
output in a .tar.gz file, or on stdout if FILE is "-". The server goes on working. Secrets
are in it only encrypted, so keep a copy of the master key in another place.`,
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			body, err := s.Backup(ctx)
			if err != nil {
				return err
			}
			defer body.Close()
			meter := showProgress(body, 0)
			size, err := saveWhole(args[0], meter)
			if meter.finish(); errors.Is(err, io.ErrUnexpectedEOF) {
				return errors.New(`the backup broke off, and was not kept; the server's log says why`)
			} else if err != nil || args[0] == "-" {
				return err
			}
			return a.print(struct {
				File  string `json:"file"`
				Bytes int64  `json:"bytes"`
			}{args[0], size}, fmt.Sprintf("Saved %s in %s. Its secrets need the master key, which is not in it.", humanize.IBytes(uint64(size)), args[0]))
		}),
	}
}

// saveWhole writes a private file, which replaces an earlier one only once it is complete.
func saveWhole(name string, content io.Reader) (int64, error) {
	if name == "-" {
		return io.Copy(os.Stdout, content)
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return 0, fmt.Errorf(`%s is not a regular file; name a file, or "-" for stdout`, name)
	}
	file, err := os.CreateTemp(filepath.Dir(name), ".sublet-")
	if err != nil {
		return 0, fmt.Errorf("cannot write in %s: %w", filepath.Dir(name), errors.Unwrap(err))
	}
	defer os.Remove(file.Name()) // gone already, unless something failed
	size, err := io.Copy(file, content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	return size, os.Rename(file.Name(), name)
}
