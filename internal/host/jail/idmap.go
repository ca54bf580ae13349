package jail

import (
	"errors"
	"fmt"
	"os"

	"github.com/sublet-sh/sublet/internal/host/ids"
)

// idMap returns a user namespace that maps the range, which is how the kernel
// wants the mapping of an id-mapped mount stated.
func (l *Launcher) idMap(owner ids.Range) (*os.File, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if namespace := l.idMaps[owner]; namespace != nil {
		return namespace, nil
	}
	// Only a process can create one. This bubblewrap waits for arguments that never come.
	input, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	defer input.Close()
	holder, err := os.StartProcess(l.bwrap, []string{"bwrap", "--args", "0"}, &os.ProcAttr{Dir: "/", Env: []string{}, Files: []*os.File{input}, Sys: owner.NewNamespace()})
	if err != nil {
		return nil, fmt.Errorf("creating a user namespace: %w", err)
	}
	namespace, openErr := os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.Pid))
	killErr := holder.Kill()
	_, waitErr := holder.Wait()
	if err := errors.Join(openErr, killErr, waitErr); err != nil {
		return nil, err
	}
	l.idMaps[owner] = namespace
	return namespace, nil
}
