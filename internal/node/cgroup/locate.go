package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// ownGroup returns the cgroup of this process: on v1 if that has any of our controllers, and else on v2.
func ownGroup() (Group, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return Group{}, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return Group{}, err
	}
	return locate(string(memberships), mounts)
}

func locate(memberships string, mounts []*mountinfo.Info) (Group, error) {
	split := Group{Folders: map[string]string{}}
	unified := ""
	for line := range strings.Lines(memberships) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		for _, mount := range mounts {
			below, err := filepath.Rel(mount.Root, path)
			if err != nil || !filepath.IsLocal(below) {
				continue
			}
			folder := filepath.Join(mount.Mountpoint, below)
			if mount.FSType == "cgroup2" && controllers == "" {
				unified = folder
			}
			for _, controller := range []string{memory, pids, cpu, cpuTime, freezer} {
				if inList(controllers, controller) && inList(mount.VFSOptions, controller) {
					split.Folders[controller] = folder
				}
			}
		}
	}
	switch {
	case len(split.Folders) > 0:
		return split, nil
	case unified == "":
		return Group{}, errors.New("no cgroup file system is mounted")
	}
	return unifiedGroup(unified)
}

func inList(list, word string) bool { return slices.Contains(strings.Split(list, ","), word) }

func unifiedGroup(folder string) (Group, error) {
	if filepath.Base(folder) == serverLeaf {
		folder = filepath.Dir(folder)
	}
	offered, err := os.ReadFile(filepath.Join(folder, "cgroup.controllers"))
	g := Group{Unified: true, Folders: map[string]string{}}
	for _, controller := range strings.Fields(string(offered)) {
		if controller == memory || controller == pids || controller == cpu {
			g.Folders[controller] = folder
		}
	}
	if err == nil && len(g.Folders) == 0 {
		err = fmt.Errorf("%s has no controllers to give", folder)
	}
	return g, err
}
