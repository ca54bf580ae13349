package catalog

import (
	"errors"
	"path"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
)

// furnish fills the folder of an image's top layer, which has the image's configuration and what Sublet adds to it.
func (c *Catalog) furnish(s System, notes oci.Notes, owner ids.Range, folder string) (err error) {
	notes.Parent, notes.OnHost = s.Top, s.OnHost
	err = c.edit(s, owner, folder, func(files *rootfs.Files) (err error) {
		if notes.Defaults, err = defaultsOf(notes.Config.Config, files.Path()); err != nil {
			return err
		}
		if s.OnHost { // which is furnished already
			err = image.GiveWork(files.Path(), owner, notes.Defaults)
		} else {
			err = image.Furnish(files.Path(), owner, notes.Defaults)
		}
		if err != nil || notes.WorkDir == "" {
			return err
		}
		resolved := notes.Defaults
		if resolved.WorkDir, err = Resolve(files, notes.WorkDir); err != nil {
			return oci.InvalidError("its WORKDIR cannot be reached")
		}
		return image.OpenWorkDir(files.Path(), owner, resolved)
	})
	if err == nil {
		notes.Bytes, err = measure(folder, owner)
	}
	if err != nil {
		return err
	}
	return notes.Write(folder)
}

// Resolve returns the absolute path that a name leads to within mounted files. It need not exist.
func Resolve(files *rootfs.Files, name string) (string, error) {
	resolved, err := securejoin.SecureJoin(files.Path(), name)
	return path.Join("/", strings.TrimPrefix(resolved, files.Path())), err
}

func defaultsOf(config v1.Config, root string) (image.Defaults, error) {
	defaults := image.Defaults{Env: config.Env}
	// Builders write the root for an image that has no WORKDIR.
	if folder := path.Join("/", config.WorkingDir); folder != "/" {
		defaults.WorkDir = folder
	}
	if config.User == "" {
		return defaults, nil
	}
	account, err := image.FindAccount(root, config.User)
	if errors.Is(err, image.ErrNoAccount) {
		err = oci.InvalidError("its USER is in neither its /etc/passwd nor its /etc/group")
	} else if errors.Is(err, image.ErrLargeID) {
		err = nil // its files are nobody's too
	}
	defaults.User = &account
	if other, err := image.FindAccount(root, guestapi.UserName); err == nil && account.UID != 0 {
		defaults.KeepsUser = other.UID != account.UID
	}
	return defaults, err
}
