// Package agent knows what a terminal program needs in order to work in a sandbox: its own files, its keys, a place
// for its login, and settings. It calls no server.
package agent

import (
	"path/filepath"
	"regexp"
)

const (
	userHome = "/home/user"
	// OwnPrograms is on a sandbox's PATH.
	OwnPrograms = userHome + "/.local/bin"
)

// A Profile is how one program is run.
type Profile struct {
	// Name suits a workspace or a label.
	Name string
	// Login is the folder of the sandbox in which the program keeps its login and its settings.
	Login string
	// Env leads it there. It is for the whole sandbox, so that it holds in any shell.
	Env map[string]string
	// Links lead there too, from the paths that the program uses where it lacks Env.
	Links map[string]string
	// Keys are those that it reads.
	Keys []Key
	// IsKnown is false for a program of which Sublet has only the name.
	IsKnown bool

	// Settings, if set, is a file in Login that Configure changes before each start.
	Settings string
	// Configure returns that file's new content, and the arguments to put before the user's own.
	Configure func(Start) (settings []byte, args []string, err error)
}

// A Start is what a program is about to be given.
type Start struct {
	// Settings is the content of [Profile.Settings], or nil.
	Settings []byte
	// Folder is where it starts.
	Folder string
	Args   []string
	// CanNest says that it can make namespaces and mounts, and so have a sandbox of its own.
	CanNest bool
	// Keys has the placeholder in each key's variable, and Env the other variables.
	Keys, Env map[string]string
}

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// ProfileOf returns the profile of a program, which is given as on a command line.
func ProfileOf(program string) Profile {
	const maxNameBytes = 48
	name := unfitForName.ReplaceAllString(filepath.Base(program), "_")
	switch name {
	case "claude":
		return claude()
	case "codex":
		return codex()
	}
	// Any file of its home may be the login. Caches and packages are not, and drafts must not share them.
	const home = userHome + "/.agent"
	return Profile{
		Name: name[:min(len(name), maxNameBytes)], Login: home, Keys: allKeys,
		Env: map[string]string{
			"HOME": home, "XDG_CACHE_HOME": userHome + "/.cache", "PYTHONUSERBASE": userHome + "/.local",
			"GOPATH": userHome + "/go", "npm_config_cache": userHome + "/.npm",
		},
	}
}

// Workspace returns the name of the workspace that is mounted at Login.
func (p Profile) Workspace() string { return "login-" + p.Name }
