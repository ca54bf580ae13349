package rootfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/image"
)

// Mount points go into a layer of their own on the stage, on top of a tree's lower layers. So a read-only tree can
// have them, and no snapshot does. Only where there are no overlays does a writable tree get them directly.

// planPlaces gives each of the spec's places to the innermost tree that holds it.
func (s *stager) planPlaces() error {
	places := s.Places.Others()
	if s.Places.Work != "" {
		places = append(places, s.Places.Work)
	}
	s.places = map[string][]string{}
	for _, place := range places {
		if err := image.CheckPlace(place); err != nil {
			return err
		}
		for _, tree := range slices.Backward(s.trees) {
			if disk.Within(place, tree.At) {
				s.places[tree.At] = append(s.places[tree.At], place)
				break
			}
		}
	}
	return nil
}

func (s *stager) isWorkLink(at string) bool { return at == guestapi.WorkDir && s.Places.Work != "" }

func (s *stager) hasWorkLink(tree image.Tree) bool { return tree.At == "/" && s.Places.Work != "" }

func (s *stager) needsPlaces(tree image.Tree) bool {
	return len(s.places[tree.At]) > 0 || s.hasWorkLink(tree)
}

// readOnlySource returns the folder to bind for a read-only tree.
func (s *stager) readOnlySource(tree image.Tree) (string, error) {
	if len(tree.Layers) > 1 {
		lowers, err := s.lowers(tree)
		if err != nil {
			return "", err
		}
		return s.merge(lowers)
	}
	source := tree.Layers[0].Path
	isMissing := func(place string) bool {
		_, err := os.Lstat(path.Join(source, strings.TrimPrefix(place, tree.At)))
		return err != nil
	}
	// A plain mount shows the host's changes, which an overlay may not.
	if !slices.ContainsFunc(s.places[tree.At], isMissing) {
		return source, nil
	}
	lower := s.newName()
	if err := os.Symlink(source, lower); err != nil {
		return "", err
	}
	top, err := s.placesLayer(tree, []string{lower})
	if err != nil {
		return "", err
	}
	merged, err := s.merge([]string{top, lower})
	if err != nil {
		reason := fmt.Sprintf("%s is read-only, and no folder can be added to it (%v)", tree.At, err)
		return "", image.RefusePlace(s.places[tree.At][0], reason)
	}
	return merged, nil
}

// merge returns a folder that shows layers as one.
func (s *stager) merge(lowers []string) (string, error) {
	if len(lowers) == 1 {
		return lowers[0], nil
	}
	name, err := s.newFolder()
	if err != nil {
		return "", err
	}
	options := "lowerdir=" + strings.Join(lowers, ":") + "," + s.renaming()
	return name, unix.Mount("overlay", name, "overlay", unix.MS_RDONLY, options)
}

// placesLayer returns a layer with the mount points of a tree, to go on top of its lower layers.
func (s *stager) placesLayer(tree image.Tree, lowers []string) (string, error) {
	if len(lowers) == 0 {
		lowers = []string{s.upper(tree)} // as the only model
	}
	below, err := s.merge(lowers)
	if err != nil {
		return "", err
	}
	layer, err := s.newFolder()
	if err != nil {
		return "", err
	}
	var top unix.Stat_t
	if err := unix.Stat(below, &top); err != nil {
		return "", image.RefusePlace(tree.At, "it cannot be opened: "+err.Error())
	}
	if err := copyAccess(unix.AT_FDCWD, layer, top); err != nil {
		return "", err
	}
	if s.hasWorkLink(tree) {
		if err := os.Symlink(s.Places.Work, layer+guestapi.WorkDir); err != nil {
			return "", err
		}
	}
	return layer, s.makePlaces(tree, layer, below)
}

// makePlaces makes a tree's mount points in one folder, after the model of the folder that will lie below that.
func (s *stager) makePlaces(tree image.Tree, folder, below string) error {
	for _, place := range s.places[tree.At] {
		name := ""
		for base := range strings.FieldsFuncSeq(strings.TrimPrefix(place, tree.At), isSlash) {
			name += "/" + base
			model, err := s.modelFolder(below + name)
			if err != nil {
				return image.RefusePlace(place, path.Join(tree.At, name)+" "+err.Error())
			}
			// A read-only tree has the host's own folders, which must stay as closed as they are.
			if tree.Scratch != "" {
				model.Mode |= enterable
			}
			if err := os.Mkdir(folder+name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
			if err := copyAccess(unix.AT_FDCWD, folder+name, model); err != nil {
				return err
			}
		}
	}
	return nil
}

const enterable = 0o111

func isSlash(r rune) bool { return r == '/' }

// modelFolder returns the owner and mode of a folder, since an overlay shows those of its topmost layer.
// A missing one is the user's. The error is the end of a sentence.
func (s *stager) modelFolder(name string) (stat unix.Stat_t, err error) {
	switch err := unix.Lstat(name, &stat); {
	case errors.Is(err, unix.ENOENT):
		user := uint32(s.IDs.Host(guestapi.UserID))
		return unix.Stat_t{Mode: 0o755, Uid: user, Gid: user}, nil
	case err != nil:
		return stat, fmt.Errorf("cannot be opened (%w)", err)
	case stat.Mode&unix.S_IFMT == unix.S_IFLNK:
		return stat, errors.New("is a link in the sandbox's image or snapshot")
	case !isFolder(stat):
		return stat, errors.New("is a file in the sandbox's image or snapshot")
	}
	return stat, nil
}

func isFolder(stat unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// copyAccess gives a file of the server's own making the owner and mode of another.
func copyAccess(folder int, name string, model unix.Stat_t) error {
	// EINVAL means an owner that an ordinary user's server has no id for.
	err := unix.Fchownat(folder, name, int(model.Uid), int(model.Gid), 0)
	if err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	return unix.Fchmodat(folder, name, model.Mode&0o7777, 0)
}

// pinWorkLink mounts a copy of the link at /work, if there is one, on it. Then not even the sandbox's root
// can remove the link or, as chown does, copy it to the upper layer and so into a snapshot.
func (s *stager) pinWorkLink() error {
	if s.Places.Work == "" {
		return nil
	}
	name := s.newName()
	owner := s.IDs.Host(guestapi.UserID)
	if err := errors.Join(os.Symlink(s.Places.Work, name), os.Lchown(name, owner, owner)); err != nil {
		return err
	}
	link, err := openExactly(unix.AT_FDCWD, name)
	if err != nil {
		return err
	}
	defer link.Close()
	target, err := openExactly(unix.AT_FDCWD, "root"+guestapi.WorkDir)
	if err != nil {
		return err
	}
	defer target.Close()
	return bindOpen(link, target, harmless)
}
