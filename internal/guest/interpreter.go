package guest

import (
	"bufio"
	"cmp"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A language says how to start its interpreter on a driver.
type language struct {
	programs  []string // the first that is on the PATH is used
	arguments []string
}

var (
	nodePrograms = []string{"node", "nodejs"}
	// An interrupt stops a callback halfway, which Node.js would take for damage.
	nodeArguments = []string{"--no-force-async-hooks-checks", guestapi.DriversFolder + "/node/driver.js"}

	languages = map[api.Language]language{
		api.Python:     {[]string{"python3", "python"}, []string{"-u", guestapi.DriversFolder + "/python/start.py"}},
		api.JavaScript: {nodePrograms, nodeArguments},
		api.TypeScript: {nodePrograms, slices.Concat(nodeArguments, []string{"typescript"})},
		api.Bash:       {[]string{"bash"}, []string{guestapi.DriversFolder + "/driver.bash"}},
	}
)

// useInterpreter runs the driver of a language.
func (c *command) useInterpreter(name api.Language, searchPath string) error {
	l := languages[name]
	for _, program := range l.programs {
		if c.path = lookPath(program, searchPath, c.cwd); c.path != "" {
			c.argv = append([]string{c.path}, l.arguments...)
			return nil
		}
	}
	return api.Errorf(api.Unsupported,
		"the sandbox cannot run %s cells, since it has no %s on its PATH; install that, or use an image that has it",
		name, cmp.Or(strings.Join(l.programs, " or "), "interpreter"))
}

// An interpreter is what the process of a code context has on top of any other: the guest's ends of the pipes to
// its driver. The package of the drivers describes what goes through them.
type interpreter struct {
	requests, replies, interrupts, receipts *os.File
	frames                                  *bufio.Reader // of replies

	// turn holds a value while a cell runs. The others wait to send theirs, and are served in order.
	turn    chan struct{}
	count   int // of the cells that have had their turn, and guarded by it
	pending atomic.Int32
}

// newInterpreter adds the driver's pipes to child, which has its standard three.
func newInterpreter(child *descriptors) (*interpreter, error) {
	in := &interpreter{turn: make(chan struct{}, 1)}
	for _, pipe := range []struct {
		ours     **os.File
		childEnd int
	}{{&in.requests, readEnd}, {&in.replies, writeEnd}, {&in.interrupts, readEnd}, {&in.receipts, readEnd}} {
		fd, err := child.addPipe(pipe.childEnd)
		if err != nil {
			in.close()
			return nil, err
		}
		*pipe.ours = os.NewFile(uintptr(fd), "driver")
	}
	in.frames = bufio.NewReader(in.replies)
	return in, nil
}

// retire closes the pipes of an interpreter that has exited. A child that it has forked may still hold their other ends.
func (in *interpreter) retire() {
	if in != nil {
		time.AfterFunc(killTimeout, in.close) // its cell has yet to read the last replies
	}
}

func (in *interpreter) close() {
	if in != nil {
		guestapi.CloseAll([]*os.File{in.requests, in.replies, in.interrupts, in.receipts})
	}
}
