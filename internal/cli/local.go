package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/state"
)

const (
	// restartTimeout is how long whoever stopped the server has to start it again before we do.
	restartTimeout = 2 * time.Second
	startTimeout   = time.Minute
)

// localServer finds the server of a state folder, and starts one if none runs.
type localServer struct {
	folder state.Folder
	// toStop asks for a server that starts no work, and is about to be stopped.
	toStop bool
	// once keeps a server that was stopped from being started again.
	once bool

	mu   sync.Mutex
	seen bool
}

func (l *localServer) locate() (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for began := time.Now(); time.Since(began) < startTimeout; time.Sleep(20 * time.Millisecond) {
		url, running, err := l.folder.Server()
		if err == nil && !running && l.seen && l.once {
			return "", fmt.Errorf("%w: it has stopped", client.ErrUnreachable)
		}
		if err == nil && !running && (!l.seen || time.Since(began) > restartTimeout) {
			url, err = l.start()
		}
		if err != nil || url != "" {
			l.seen = true
			return url, err
		}
	}
	return "", fmt.Errorf("a server holds %s and does not get ready; see its log", l.folder)
}

// start runs a server in the background and returns its URL, or "" if another got there first.
func (l *localServer) start() (string, error) {
	if !l.toStop && belongsToService(l.folder) {
		return "", errServiceDown
	}
	if _, err := os.Stat(l.folder.Path(state.NodeName)); !l.toStop && (err == nil || os.Getenv(state.DatabaseVariable) != "") {
		return "", fmt.Errorf(`%w: no server runs on %s, and a node of a cluster starts only by "sublet serve"; to reach one, pass its folder as --state, or set SUBLET_URL`, client.ErrUnreachable, l.folder)
	}
	if err := l.folder.Create(); err != nil {
		return "", err
	}
	lock, err := l.folder.LockStart()
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if url, running, err := l.folder.Server(); err != nil || running {
		return url, err
	}
	log, err := os.OpenFile(l.folder.Path("server.log"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	defer log.Close()
	logStart, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	url, err := l.spawn(log)
	if url != "" || err != nil {
		return url, err
	}
	if _, running, _ := l.folder.Server(); running {
		return "", nil
	}
	words, _ := io.ReadAll(io.NewSectionReader(log, logStart, 8<<10))
	return "", errors.New("the server did not start: " + strings.TrimPrefix(strings.TrimSpace(string(words)), "sublet: "))
}

// errServiceDown counts as unreachable, so that a command under way waits while systemd restarts the server.
var errServiceDown = fmt.Errorf(`%w: sublet.service is enabled, and is not serving this state folder. `+
	`Start it with "sudo systemctl start sublet", or if /etc/default/sublet names another folder, pass that as --state`, client.ErrUnreachable)

// belongsToService reports whether systemd is to start the folder's server, with settings that one of ours would lack.
func belongsToService(folder state.Folder) bool {
	_, noSystemd := os.Stat("/run/systemd/system")
	_, notEnabled := os.Stat("/etc/systemd/system/multi-user.target.wants/sublet.service")
	return folder == "/var/lib/sublet" && noSystemd == nil && notEnabled == nil
}

// spawn returns the URL that the server prints once it is ready, or "" if it exits first.
func (l *localServer) spawn(log *os.File) (string, error) {
	binary, err := os.Executable()
	if err != nil {
		return "", err
	}
	closeInheritedOnExec()
	server := &exec.Cmd{
		Path: binary, Args: []string{binary, "serve", "--background", "--state", string(l.folder), "--paused=" + strconv.FormatBool(l.toStop)},
		Dir: "/", Stderr: log, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	stdout, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return "", err
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	go func() { _ = server.Wait() }() // its log says why it ended
	return strings.TrimSpace(line), nil
}

// closeInheritedOnExec keeps the server from holding our caller's pipes open for good.
func closeInheritedOnExec() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}
