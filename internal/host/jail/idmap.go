package jail

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// idMap returns a user namespace with the given mappings, which is how the kernel
// wants those of an id-mapped mount stated.
func (l *Launcher) idMap(uids, gids []syscall.SysProcIDMap) (*os.File, error) {
	key := fmt.Sprint(uids, gids)
	l.mu.Lock()
	defer l.mu.Unlock()
	if namespace := l.idMaps[key]; namespace != nil {
		return namespace, nil
	}
	// Only a process can create one. This bubblewrap waits for arguments that never come.
	input, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	defer input.Close()
	attributes := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: uids, GidMappings: gids}
	holder, err := os.StartProcess(l.bwrap, []string{"bwrap", "--args", "0"}, &os.ProcAttr{Dir: "/", Env: []string{}, Files: []*os.File{input}, Sys: attributes})
	if err != nil {
		return nil, fmt.Errorf("creating a user namespace: %w", err)
	}
	namespace, openErr := os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.Pid))
	killErr := holder.Kill()
	_, waitErr := holder.Wait()
	if err := errors.Join(openErr, killErr, waitErr); err != nil {
		return nil, err
	}
	l.idMaps[key] = namespace
	return namespace, nil
}
