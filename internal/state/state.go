// Package state knows the layout of the state folder, where a server keeps
// everything, and by which the CLI finds it.
package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// AdminToken is the name of the admin's token file. A project's is the project's id.
const AdminToken = "admin"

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
func (f Folder) TokenFile(name string) string { return f.Path(name + ".token") }

// Token reads a token's file, which an editor may have saved.
func (f Folder) Token(name string) (string, error) {
	content, err := os.ReadFile(f.TokenFile(name))
	return strings.TrimSpace(string(bytes.TrimPrefix(content, []byte("\uFEFF")))), err
}

// WriteToken writes a token's file.
func (f Folder) WriteToken(name, token string) error {
	return replace(f.TokenFile(name), []byte(token+"\n"))
}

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
	return replace(f.Path("server.json"), content)
}

// Server reports whether a server holds the folder, and its URL once it is ready.
// It goes by the lock, so that no token is sent to whatever has taken a dead server's port.
func (f Folder) Server() (url string, running bool, err error) {
	holder, running, err := f.holder()
	if err != nil || !running {
		return "", false, err
	}
	var announced announcement
	content, err := os.ReadFile(f.Path("server.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", true, nil
	}
	// From another pid namespace, the holder's pid reads as 0.
	if err = cmp.Or(err, json.Unmarshal(content, &announced)); err != nil || holder > 0 && announced.PID != holder {
		return "", true, err
	}
	return announced.URL, true, nil
}

// replace writes a private file so that a reader sees all of it or the old one.
func replace(path string, content []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) // gone already, unless something failed
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
