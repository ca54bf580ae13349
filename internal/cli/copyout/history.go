package copyout

import (
	"archive/tar"
	"io"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/gitsafe"
)

// maxConfigBytes is as much of a repository's settings as is read.
const maxConfigBytes = 1 << 20

// What a new .git may have. It lacks all that names a program or another folder: hooks, commondir,
// modules, worktrees, the steps of an unfinished rebase, and whatever a later git may add.
var (
	historyFolders = []string{"objects", "refs", "reftable", "logs", "lfs", "info", "branches"}
	historyFiles   = []string{
		"HEAD", "ORIG_HEAD", "FETCH_HEAD", "MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "AUTO_MERGE", "COMMIT_EDITMSG",
		"config", "description", "index", "packed-refs", "shallow",
	}
)

// isHistory reports whether a name within a .git is one that is safe to copy.
func isHistory(name string, isFolder bool) bool {
	top, rest, nested := strings.Cut(name, "/")
	switch {
	case !nested && !isFolder:
		return slices.Contains(historyFiles, name) || strings.HasPrefix(name, "sharedindex.")
	case !nested:
		return slices.Contains(historyFolders, top)
	case top == "objects":
		return !strings.HasSuffix(gitsafe.Fold(rest), "alternates")
	case top == "info":
		return rest == "exclude" || rest == "refs" && !isFolder
	}
	return top != "branches" // whose files are remotes of an old kind
}

// copyGitFile writes a file of a .git that this copy has made.
func (c *copier) copyGitFile(header *tar.Header, content io.Reader, gitDir string) error {
	name := strings.TrimPrefix(header.Name, gitDir+"/")
	switch {
	case header.Typeflag == tar.TypeSymlink || !isHistory(name, false):
		c.leaveOut(header.Name, notHistory)
		return nil
	case name == "config":
		return c.copyConfig(header, content)
	}
	return c.place(header, content)
}

func (c *copier) copyConfig(header *tar.Header, content io.Reader) error {
	config, err := io.ReadAll(io.LimitReader(content, maxConfigBytes))
	if err != nil {
		return err
	}
	plain, dropped := gitsafe.PlainSettings(string(config))
	if dropped || header.Size > maxConfigBytes {
		c.leaveOut(header.Name, someSettings)
	}
	header.Size = int64(len(plain))
	return c.place(header, strings.NewReader(plain))
}
