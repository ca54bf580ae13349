package guest

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A command is everything that execve needs.
type command struct {
	path    string
	argv    []string
	env     []string
	cwd     string
	account account
	script  string // for the shell to read from [scriptFD], if not empty
	program string // the one file that it runs, if that is known
	tag     tag
	umask   int // on top of the usual one
	// terminal says that its stdin is a terminal, for it to control.
	terminal bool
	// waitsForResume makes the start wait out a pause and not fail, because the caller is paused too.
	waitsForResume bool
}

func newCommand(r *guestapi.Start, sandboxEnv, ownEnv map[string]string) (*command, error) {
	account, err := findAccount(r.User)
	if err != nil {
		return nil, err
	}
	c := &command{
		cwd:      account.absolute(r.Cwd),
		account:  account,
		argv:     r.Argv,
		tag:      tagOf(r.ID),
		terminal: r.Terminal != nil,
	}
	if path.Clean(c.cwd) == guestapi.WorkDir {
		restoreWork()
	} else if r.Cwd == "~" && account.do(func() error { return checkCwd(c.cwd) }) != nil {
		c.cwd = "/" // as at a login: a service's account often has no home
	}
	shell := findShell()
	env := defaultEnv(account, shell)
	if r.BareEnv {
		env = map[string]string{"HOME": env["HOME"], "PATH": env["PATH"]}
	} else if c.terminal {
		suitTerminal(env)
	}
	maps.Copy(env, sandboxEnv)
	maps.Copy(env, ownEnv)
	c.setEnv(env)
	err = account.do(func() error {
		if r.IsTransfer() {
			c.argv = expandWords(r.Session.Transfer, account.home, c.cwd)
		}
		switch {
		case r.Interpreter != "":
			if err := c.useInterpreter(r.Interpreter, env["PATH"]); err != nil {
				return err
			}
		case len(c.argv) > 0:
			c.path = lookPath(c.argv[0], env["PATH"], c.cwd)
			c.program = c.path
		default:
			c.useShell(shell, r.Script, r.Login, env)
			c.program = loneProgram(r.Script)
		}
		return checkCwd(c.cwd)
	})
	return c, err
}

func (c *command) setEnv(env map[string]string) {
	trust.addTo(env, c.account, c.cwd)
	for name, value := range env {
		c.env = append(c.env, name+"="+value)
	}
}

func checkCwd(cwd string) error {
	if err := unix.Faccessat2(unix.AT_FDCWD, cwd+"/.", unix.X_OK, unix.AT_EACCESS); err != nil {
		return api.Errorf(api.InvalidArgument,
			"cwd is not a folder that the user can enter (%v); create it first, or choose another", err)
	}
	return nil
}

// lookPath finds a program as a shell would. It returns "" if there is none.
func lookPath(program, searchPath, cwd string) string {
	if strings.Contains(program, "/") {
		return program
	}
	for _, folder := range filepath.SplitList(searchPath) {
		candidate := path.Join(folder, program)
		if !path.IsAbs(candidate) {
			candidate = path.Join(cwd, candidate)
		}
		var stat unix.Stat_t
		if unix.Stat(candidate, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0 {
			return candidate
		}
	}
	return ""
}

// failure returns the exit code and message that a shell gives when exec fails
// with err, or 0 if the fault is not the program's.
func (c *command) failure(err error) (code int, message string) {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.ENOENT:
		if c.path == "" {
			return 127, "command not found"
		}
		return 127, cmp.Or(c.diagnose(errno), errno.Error())
	case syscall.ENOEXEC:
		return 126, cmp.Or(c.diagnose(errno), errno.Error())
	case syscall.EACCES, syscall.ENOTDIR, syscall.ELOOP, syscall.ETXTBSY, syscall.ENAMETOOLONG:
		return 126, errno.Error()
	default:
		return 0, ""
	}
}
