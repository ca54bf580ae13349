package guest

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// Any command can call, so calls that have yet to start a process are bounded in number and time.
const (
	maxSudoGreetings = 4
	sudoTimeout      = 10 * time.Second
)

var sudoOffered atomic.Bool

// offerSudo starts to take the calls of sudo. Under no_new_privs no program can
// raise its own rights, so it asks the guest, which is root already.
func (g *guest) offerSudo() error {
	listener, err := listenForSudo()
	if err != nil {
		return err
	}
	sudoOffered.Store(true)
	go func() {
		for greetings := make(chan struct{}, maxSudoGreetings); ; {
			greetings <- struct{}{}
			if conn, err := listener.AcceptUnix(); err == nil {
				go g.answerSudo(guestapi.SudoSide(conn), func() { <-greetings })
			} else {
				time.Sleep(50 * time.Millisecond)
				<-greetings
			}
		}
	}()
	return nil
}

// listenForSudo avoids [net.ListenUnix], which takes 0.15 ms to look up the backlog's limit in /proc.
func listenForSudo() (*net.UnixListener, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = unix.Bind(fd, &unix.SockaddrUnix{Name: guestapi.SudoSocket})
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return takeListener(fd)
}

func (g *guest) answerSudo(conn *guestapi.Conn, greeted func()) {
	defer conn.Close()
	exited := make(chan syscall.WaitStatus, 1)
	pid, end := g.startForSudo(conn, exited)
	greeted()
	if pid != 0 {
		end.Status = followForSudo(conn, pid, exited)
		trust.refresh() // it may have added an authority, which its caller's next line counts on
	}
	_ = conn.SetWriteDeadline(time.Now().Add(sudoTimeout))
	_ = conn.Send(end) // sudo may have been killed
}

// startForSudo returns the command's pid, or else why there is none.
func (g *guest) startForSudo(conn *guestapi.Conn, exited chan<- syscall.WaitStatus) (int, guestapi.SudoEnd) {
	failure := func(format string, args ...any) (int, guestapi.SudoEnd) {
		return 0, guestapi.SudoEnd{Status: syscall.WaitStatus(1 << 8), Complaint: fmt.Sprintf(format, args...)}
	}
	var r guestapi.Sudo
	err := errors.Join(
		conn.SetReadDeadline(time.Now().Add(sudoTimeout)),
		conn.Receive(&r),
		conn.SetReadDeadline(time.Time{}),
	)
	files := conn.TakeFiles()
	defer guestapi.CloseAll(files)
	if err != nil || len(files) != 3 {
		return failure("the request did not arrive whole")
	}
	c, err := newSudoCommand(&r, g.env.snapshot())
	if err != nil {
		return failure("%.1024v", err)
	}
	c.tag = peerTag(conn)
	stdio := descriptors{guestapi.Descriptor(files[0]), guestapi.Descriptor(files[1]), guestapi.Descriptor(files[2])}
	pid, err := g.processes.spawnUnlisted(c, stdio, exited)
	if code, message := c.failure(err); code != 0 {
		return failure("%.1024s: %s", c.argv[0], message)
	} else if err != nil {
		return failure("%s", explain(explainSpawn(err)).Message)
	}
	return pid, guestapi.SudoEnd{}
}

func newSudoCommand(r *guestapi.Sudo, sandboxEnv map[string]string) (*command, error) {
	account, err := findAccount(r.User)
	if api.CodeOf(err) != "" {
		return nil, fmt.Errorf("unknown user %s", r.User)
	}
	if r.Group != "" {
		group, exists := lookUp("/etc/group", user.ParseGroupFilter, func(g user.Group) bool {
			return g.Name == r.Group || "#"+strconv.Itoa(g.Gid) == r.Group
		})
		if !exists {
			return nil, fmt.Errorf("unknown group %s", r.Group)
		}
		account.gid = group.Gid
	}
	c := &command{cwd: string(r.Cwd), account: account, umask: r.Umask, terminal: r.Terminal, waitsForResume: true}
	if c.cwd == "" {
		c.cwd = account.home
	}
	for _, argument := range r.Argv {
		c.argv = append(c.argv, string(argument))
	}
	shell := findShell()
	env := defaultEnv(account, shell)
	maps.Copy(env, sandboxEnv)
	env["HOME"], env["USER"], env["LOGNAME"] = account.home, account.name, account.name
	for _, variable := range r.Env {
		name, value, _ := strings.Cut(string(variable), "=")
		env[name] = value
	}
	c.setEnv(env)
	if r.Shell || len(c.argv) == 0 {
		c.argv = shellArgv(path.Base(shell), r.Login, c.argv)
		c.path = shell
	}
	return c, account.do(func() error {
		if c.path == "" {
			c.path = lookPath(c.argv[0], env["PATH"], c.cwd)
			c.program = c.path
		}
		// As with any sudo, the command starts where its caller is, or nowhere.
		if checkCwd(c.cwd) != nil {
			return fmt.Errorf("%s cannot enter %s", account.name, c.cwd)
		}
		return nil
	})
}

// shellArgv has a shell run a command. As in any sudo, each word stays one, and only $ keeps its meaning.
func shellArgv(shell string, login bool, words []string) []string {
	if login {
		shell = "-" + shell
	}
	if len(words) == 0 {
		return []string{shell}
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", "$(", `\$(`)
	for i, word := range words {
		words[i] = `"` + escape.Replace(word) + `"`
	}
	return []string{shell, "-c", strings.Join(words, " ")}
}

// followForSudo passes on sudo's signals until the command exits. Until then the command
// is in nobody's tree, so what it has started ends here if sudo was told to end.
func followForSudo(conn *guestapi.Conn, pid int, exited <-chan syscall.WaitStatus) syscall.WaitStatus {
	sudoSessions.Store(pid, true)
	defer sudoSessions.Delete(pid)
	signals := make(chan syscall.Signal)
	done := make(chan struct{})
	defer close(done)
	go func() {
		for gone := false; !gone; {
			var signal syscall.Signal
			if gone = conn.Receive(&signal) != nil; gone {
				signal = syscall.SIGKILL
			}
			guestapi.CloseAll(conn.TakeFiles())
			select {
			case signals <- signal:
			case <-done:
				return
			}
		}
	}()
	descendants := newTree(pid, 0)
	terminated := false
	for {
		select {
		case signal := <-signals:
			switch signal {
			case syscall.SIGKILL, syscall.SIGTERM:
				terminated = true
				descendants.send(signal)
			case syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM:
				_ = syscall.Kill(pid, signal)
			default: // a terminal's, which go to a whole group
				_ = syscall.Kill(-pid, signal)
			}
		case status := <-exited:
			if terminated {
				descendants.killAfterGrace()
			}
			return status
		}
	}
}
