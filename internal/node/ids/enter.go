package ids

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/moby/sys/user"
)

// An ordinary user's process runs itself twice more. The first copy waits in a
// new user namespace until its ids are mapped. It then executes the second,
// since only an exec by the namespace's root grants capabilities.
const (
	stageVariable = "_SUBLET_STAGE"
	lackVariable  = "_SUBLET_LACK"
	stageWaiting  = "waiting"
	stageMapped   = "mapped"

	// lifelineFD is a pipe from the original process. A byte on it says that the
	// ids are mapped, and its end says that the original is dead.
	lifelineFD = 3
)

// Enter makes the process root and returns its ids. For the machine's root they
// start at first, and a container's root that lacks the default ones gets [Narrow]
// ranges. For anyone else, Enter runs the same command line in a user namespace,
// returns there, and exits here with that process's status.
func Enter(first int) (Space, error) {
	switch os.Getenv(stageVariable) {
	case stageWaiting:
		if n, _ := syscall.Read(lifelineFD, make([]byte, 1)); n != 1 {
			os.Exit(1)
		}
		if err := os.Setenv(stageVariable, stageMapped); err != nil {
			return Space{}, err
		}
		return Space{}, syscall.Exec("/proc/self/exe", os.Args, os.Environ())
	case stageMapped:
		go dieWithOriginal()
		if lack := os.Getenv(lackVariable); lack != "" {
			return Space{Mode: Single, Lack: lack}, nil
		}
		return spaceFrom(Subordinate, 1)
	}
	if os.Geteuid() != 0 {
		status, err := runInNamespace()
		if err == nil {
			os.Exit(status)
		}
		return Space{}, err
	}
	if first < rangeSize {
		return Space{}, fmt.Errorf("the first host id must be at least %d, clear of the machine's accounts", rangeSize)
	}
	space, err := spaceFrom(Root, first)
	if errors.Is(err, ErrNoRange) && first == DefaultFirst {
		return narrowSpace()
	}
	return space, err
}

func dieWithOriginal() {
	_, _ = os.NewFile(lifelineFD, "lifeline").Read(make([]byte, 1))
	os.Exit(1)
}

// ErrNamespace means that the kernel refused an ordinary user a namespace.
var ErrNamespace = errors.New("cannot create a user namespace")

func runInNamespace() (status int, err error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer ours.Close()
	defer theirs.Close()
	uids, gids, lack := subordinateIDs()
	child := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        os.Args,
		Env:         append(os.Environ(), stageVariable+"="+stageWaiting, lackVariable+"="+lack),
		Stdin:       os.Stdin,
		Stdout:      os.Stdout,
		Stderr:      os.Stderr,
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS},
	}
	if lack != "" {
		child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if err := child.Start(); err != nil {
		return 0, fmt.Errorf("%w: %w", ErrNamespace, err)
	}
	if lack == "" {
		pid := child.Process.Pid
		err := errors.Join(mapIDs("newuidmap", pid, os.Geteuid(), uids), mapIDs("newgidmap", pid, os.Getegid(), gids))
		if err != nil {
			return 0, err
		}
	}
	if _, err := ours.Write([]byte{0}); err != nil {
		return 0, err
	}
	go func() {
		for received := range signals {
			_ = child.Process.Signal(received) // it may have exited
		}
	}()
	_ = child.Wait() // its status says it all
	return child.ProcessState.ExitCode() & 0xff, nil
}

// subordinateIDs returns the user's ranges, or what is missing for them.
func subordinateIDs() (uids, gids user.SubID, lack string) {
	uid := strconv.Itoa(os.Geteuid())
	account, _ := user.LookupUid(os.Geteuid()) // the files may also name a user by number
	find := func(file, tool string) user.SubID {
		ranges, _ := user.ParseSubIDFileFilter(file, func(r user.SubID) bool {
			return (r.Name == account.Name || r.Name == uid) && r.Count >= rangeSize
		})
		if len(ranges) == 0 {
			lack = fmt.Sprintf("%s gives this user no range of %d ids", file, rangeSize)
			return user.SubID{}
		}
		if _, err := exec.LookPath(tool); err != nil {
			lack = tool + " is not installed"
		}
		return ranges[0]
	}
	gids = find("/etc/subgid", "newgidmap")
	uids = find("/etc/subuid", "newuidmap")
	return uids, gids, lack
}

// ErrMapping means that newuidmap or newgidmap refused.
var ErrMapping = errors.New("cannot map the subordinate ids")

func mapIDs(tool string, pid, own int, subordinate user.SubID) error {
	args := []string{
		strconv.Itoa(pid),
		"0", strconv.Itoa(own), "1",
		"1", strconv.FormatInt(subordinate.SubID, 10), strconv.FormatInt(subordinate.Count, 10),
	}
	if output, err := exec.Command(tool, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %w: %s", ErrMapping, err, output)
	}
	return nil
}
