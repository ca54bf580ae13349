package shim

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/cpuid"
	"gvisor.dev/gvisor/runsc/boot/procfs"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/gvisorapi"
)

// needs are what must be as it was for an image to be restored exactly. gVisor checks too little of that itself:
// with another content in a library's file, for one, the restore succeeds and the programs crash.
type needs struct {
	GVisor string `json:"gvisor"`
	// Processor has its features, by which programs have chosen their instructions.
	Processor []string `json:"processor"`
	// Mapped are the files that processes have in their memory, which the image does not hold.
	Mapped []mappedFile `json:"mapped"`
}

type mappedFile struct {
	Path    []byte `json:"path"` // which need not be UTF-8
	Size    int64  `json:"size"`
	ModTime int64  `json:"mod_time"`
}

// GVisorVersion returns the version of the module.
func GVisorVersion() string {
	info, _ := debug.ReadBuildInfo()
	place := slices.IndexFunc(info.Deps, func(m *debug.Module) bool { return m.Path == "gvisor.dev/gvisor" })
	return info.Deps[place].Version
}

func processor() []string {
	cpuid.Initialize()
	return cpuid.HostFeatureSet().FeatureNames()
}

func (k *kernel) needs() (needs, error) {
	mapped, err := k.mappedFiles()
	n := needs{GVisor: GVisorVersion(), Processor: processor(), Mapped: mapped}
	if err == nil {
		// Better to say so now, while the processes are still there.
		err = k.check(n)
	}
	return n, err
}

// mappedFiles asks the Sentry which inodes are mapped, and the host which files the Sentry has open under those.
// A process's own name for a file would depend on its root and its mounts.
func (k *kernel) mappedFiles() (files []mappedFile, err error) {
	var processes []procfs.ProcessProcfsDump
	if err := k.call(sentryapi.ContMgrProcfsDump, nil, &processes); err != nil {
		return nil, err
	}
	inodes := map[uint64]bool{}
	for _, process := range processes {
		for _, mapping := range process.Maps {
			// gVisor saves the content of a file that the sandbox has deleted.
			if !strings.HasSuffix(mapping.Pathname, deleted) {
				inodes[mapping.Inode] = true
			}
		}
	}
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", k.container.SandboxPid()))
	seen := map[string]bool{}
	for _, descriptor := range descriptors {
		var stat unix.Stat_t
		if unix.Stat(descriptor, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || !inodes[stat.Ino] {
			continue
		}
		name, _ := os.Readlink(descriptor) // it was there a moment ago
		name, inSandbox := strings.CutPrefix(strings.TrimSuffix(name, deleted), gvisorapi.MountsRoot+"/")
		if inSandbox && !seen[name] {
			seen[name] = true
			files = append(files, mappedFile{[]byte("/" + name), stat.Size, stat.Mtim.Nano()})
		}
	}
	if err == nil && len(files) == 0 {
		err = errors.New("cannot tell which files the processes use") // there is always the guest's own
	}
	return files, err
}

const deleted = " (deleted)"

func (k *kernel) check(n needs) error {
	switch {
	case n.GVisor != GVisorVersion():
		return fmt.Errorf("it was saved by gVisor %s, and this is %s", n.GVisor, GVisorVersion())
	case !slices.Equal(n.Processor, processor()):
		return errors.New("it was saved on another kind of processor")
	}
	// A gofer that has just started may not have made that folder its root yet. This path leads there either way.
	root, err := os.Open(fmt.Sprintf("/proc/%d/root/..%s", k.container.GoferPid.Load(), gvisorapi.MountsRoot))
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range n.Mapped {
		// The server keeps Sublet's own programs with the image.
		if !bytes.HasPrefix(file.Path, []byte(guestapi.OwnFolder+"/")) && !file.isIn(root) {
			return fmt.Errorf("%.256q, which a process had loaded, has changed", file.Path)
		}
	}
	return nil
}

func (f mappedFile) isIn(root *os.File) bool {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(int(root.Fd()), string(f.Path), how)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Size == f.Size && stat.Mtim.Nano() == f.ModTime
}
