package image

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// Defaults are what a container image or a built one gives its sandboxes' commands.
type Defaults struct {
	Env []string `json:"env"`
	// User is nil, and WorkDir empty, for an image that names none.
	User    *guestapi.Account `json:"user,omitempty"`
	WorkDir string            `json:"work_dir,omitempty"`
	// KeepsUser says that an account of the image has the name of the sandbox's user, and is not User, who is not root.
	KeepsUser bool `json:"keeps_user,omitempty"`
}

// Inside returns how a sandbox whose files have the given ids maps them. The image's user and the sandbox's own trade
// places, so that it is the image's who owns workspaces. The image's layers must be shown with the result.
func (d Defaults) Inside(owner ids.Range) ids.Range {
	if d.User == nil {
		return owner
	}
	return owner.Trading(guestapi.UserID, d.User.UID)
}

// WithDefaults returns the image under a name, and with defaults on top of its own.
func (i *Image) WithDefaults(name string, d Defaults) *Image {
	derived := *i
	derived.Name, derived.User, derived.WorkDir = name, d.User, d.WorkDir
	if d.KeepsUser { // with its home as the image has it
		derived.Trees = slices.Clone(i.Trees)
		root := &derived.Trees[0]
		root.Seeds = slices.DeleteFunc(slices.Clone(root.Seeds), func(s Seed) bool { return s.At == guestapi.UserHome })
	}
	derived.Env = maps.Clone(i.Env)
	for _, variable := range d.Env {
		if name, value, _ := strings.Cut(variable, "="); name != "" && !strings.Contains(variable, "\x00") {
			derived.Env[name] = value
		}
	}
	folders := filepath.SplitList(derived.Env["PATH"])
	own := filepath.Dir(guestapi.SudoPath)
	if i.Sudo && !slices.Contains(folders, filepath.Dir(sudoLink)) && !slices.Contains(folders, own) {
		derived.Env["PATH"] += ":" + own
	}
	return &derived
}

// Inside is [Defaults.Inside] for the image's own.
func (i *Image) Inside(owner ids.Range) ids.Range {
	if i.Building {
		return owner // its changes become a layer, which has the plain ids
	}
	return Defaults{User: i.User}.Inside(owner)
}
