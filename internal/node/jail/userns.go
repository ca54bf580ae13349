package jail

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/procfs"
)

// newUserNamespace returns a namespace with the given mappings. Its owner is the calling thread's user.
func (l *Launcher) newUserNamespace(uids, gids []syscall.SysProcIDMap) (*os.File, error) {
	// Only a process can create one. This bubblewrap waits for arguments that never come.
	input, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	defer input.Close()
	// If Go wrote the mappings it would use a full fork, after which every page of the server faults anew.
	attributes := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_VM | syscall.CLONE_VFORK}
	holder, err := os.StartProcess(l.bwrap, []string{"bwrap", "--args", "0"}, &os.ProcAttr{Dir: "/", Env: []string{}, Files: []*os.File{input}, Sys: attributes})
	if err != nil {
		return nil, fmt.Errorf("creating a user namespace: %w", err)
	}
	defer func() {
		_ = holder.Kill() // or else it ends with its input
		go func() { _, _ = holder.Wait() }()
	}()
	// All are opened first, since bubblewrap may give up when its ids change under it.
	folder := procfs.ChildFolder(holder.Pid)
	uidMap, uidErr := os.OpenFile(folder+"/uid_map", os.O_WRONLY, 0)
	gidMap, gidErr := os.OpenFile(folder+"/gid_map", os.O_WRONLY, 0)
	defer guestapi.CloseAll([]*os.File{uidMap, gidMap})
	namespace, err := os.Open(folder + "/ns/user")
	if err = errors.Join(err, uidErr, gidErr); err == nil {
		err = errors.Join(writeMapping(uidMap, uids), writeMapping(gidMap, gids))
	}
	if err != nil {
		namespace.Close()
		return nil, fmt.Errorf("mapping the ids of a user namespace: %w", err)
	}
	return namespace, nil
}

func writeMapping(file *os.File, mapping []syscall.SysProcIDMap) error {
	var lines strings.Builder
	for _, m := range mapping {
		fmt.Fprintln(&lines, m.ContainerID, m.HostID, m.Size)
	}
	_, err := file.WriteString(lines.String()) // the kernel takes one write only
	return err
}

// liftProcessLimit raises RLIMIT_NPROC as far as it may go. All processes in the namespaces of one
// owner count against the limit that their maker had, and so a project's sandboxes would share it.
func liftProcessLimit() {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if unix.Setrlimit(unix.RLIMIT_NPROC, &limit) != nil && unix.Getrlimit(unix.RLIMIT_NPROC, &limit) == nil {
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit.Max, Max: limit.Max}) // which anyone may
	}
}

// idMap returns a user namespace with the given mappings, which is how the kernel
// wants those of an id-mapped mount stated.
func (l *Launcher) idMap(uids, gids []syscall.SysProcIDMap) (namespace *os.File, err error) {
	key := fmt.Sprint(uids, gids)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.idMaps[key] == nil {
		l.idMaps[key], err = l.newUserNamespace(uids, gids)
	}
	return l.idMaps[key], err
}
