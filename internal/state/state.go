// Package state knows the layout of the state folder, where a server keeps
// everything, and by which the CLI finds it.
package state

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sublet-sh/sublet/internal/text"
)

// Names in a state folder.
const (
	Database   = "sublet.db"
	Sandboxes  = "sandboxes"
	Workspaces = "workspaces"
	Layers     = "layers"
	Logs       = "logs"
	Trash      = "trash"
	// Borrowed has the lower layers of drafts, and Applies what it takes to undo their applies.
	Borrowed = "borrowed"
	Applies  = "applies"
	// NodeName marks the folder of a node of a cluster, and has its name.
	NodeName = "node.name"

	// A token's file is its project's id, or AdminToken, with TokenSuffix.
	AdminToken  = "admin"
	TokenSuffix = ".token"
)

// DatabaseVariable names a cluster's PostgreSQL. It has no flag, since its password would show in ps.
const DatabaseVariable = "SUBLET_DATABASE_URL"

// A Folder is the absolute path of a state folder.
type Folder string

// Find returns the folder at path, or the user's default one if path is empty.
func Find(path string) (Folder, error) {
	if path == "" && os.Geteuid() == 0 {
		path = "/var/lib/sublet"
	} else if path == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; name a state folder with --state", err)
		}
		path = filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "sublet")
	}
	absolute, err := filepath.Abs(path)
	return Folder(absolute), err
}

// Path returns the path of something in the folder.
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

// Create makes the folder, for its owner alone: it holds tokens, and files that
// untrusted code may have made set-uid.
func (f Folder) Create() error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return fmt.Errorf("cannot make the state folder: %w; name another with --state", err)
	}
	info, err := os.Stat(string(f))
	if err != nil || info.Mode().Perm()&0o077 == 0 {
		return err
	}
	// Closing off a folder that others use, such as /tmp, would break them.
	if info.Mode()&fs.ModeSticky != 0 || f == "/" {
		return fmt.Errorf("%s is a shared folder; give Sublet one of its own with --state", f)
	}
	return os.Chmod(string(f), 0o700)
}

// TokenFile returns the path of a token's file.
func (f Folder) TokenFile(name string) string { return f.Path(name + TokenSuffix) }

const tokenCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

// Token reads a token's file. Unless the error is [fs.ErrNotExist], it names the file and the cause.
func (f Folder) Token(name string) (string, error) {
	token, err := f.ReadLine(name + TokenSuffix)
	if err != nil {
		return "", err
	}
	if token == "" || strings.Trim(token, tokenCharacters) != "" {
		return "", fmt.Errorf("cannot read %s: it must hold one token and nothing else; "+
			"mend it, or delete it to get a new token",
			f.TokenFile(name))
	}
	return token, nil
}

// WriteToken writes a token's file.
func (f Folder) WriteToken(name, token string) error { return f.WriteLine(name+TokenSuffix, token) }

// ReadLine reads a file of one line, which an editor may have saved.
func (f Folder) ReadLine(name string) (string, error) {
	content, err := os.ReadFile(f.Path(name))
	if err != nil {
		return "", err
	}
	line, err := text.FromFile(content)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", f.Path(name), err)
	}
	return strings.TrimSpace(line), nil
}

// WriteLine writes a private file so that, even after a power cut, a reader sees all of it or the old one.
func (f Folder) WriteLine(name, line string) error {
	file, err := os.CreateTemp(string(f), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) // gone already, unless something failed
	_, err = file.WriteString(line + "\n")
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return f.Rename(filepath.Base(file.Name()), name)
}

// Rename renames something in the folder, and returns when that would survive a power cut.
func (f Folder) Rename(from, to string) error {
	if err := os.Rename(f.Path(from), f.Path(to)); err != nil {
		return err
	}
	folder, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

const announcementFile = "server.json"

// An announcement says where the server that holds the lock listens.
type announcement struct {
	PID int    `json:"pid"`
	URL string `json:"url"`
}

// Announce tells clients where this process, which holds the lock, listens.
func (f Folder) Announce(url string) error {
	content, err := json.Marshal(announcement{PID: os.Getpid(), URL: url})
	if err != nil {
		return err
	}
	return f.WriteLine(announcementFile, string(content))
}

// Server reports whether a server holds the folder, and its URL once it is ready.
// It goes by the lock, so that no token is sent to whatever has taken a dead server's port.
func (f Folder) Server() (url string, running bool, err error) {
	holder, running, err := f.holder()
	if err != nil || !running {
		return "", false, err
	}
	var announced announcement
	content, err := os.ReadFile(f.Path(announcementFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", true, nil
	}
	if err == nil {
		err = json.Unmarshal(content, &announced)
	}
	// From another pid namespace, the holder's pid reads as 0.
	if err != nil || holder > 0 && announced.PID != holder {
		return "", true, err
	}
	return announced.URL, true, nil
}
