package jail

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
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
	folder := fmt.Sprint("/proc/", holder.Pid)
	if err := errors.Join(writeMapping(folder+"/uid_map", uids), writeMapping(folder+"/gid_map", gids)); err != nil {
		return nil, fmt.Errorf("mapping the ids of a user namespace: %w", err)
	}
	return os.Open(folder + "/ns/user")
}

func writeMapping(file string, mapping []syscall.SysProcIDMap) error {
	var lines strings.Builder
	for _, m := range mapping {
		fmt.Fprintln(&lines, m.ContainerID, m.HostID, m.Size)
	}
	return os.WriteFile(file, []byte(lines.String()), 0)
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
