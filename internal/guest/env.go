package guest

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

// defaultEnv is what a command gets before anything else is added. Nobody is
// there to page through output or answer a prompt.
func defaultEnv(a account, shell string) map[string]string {
	env := map[string]string{
		"HOME":    a.home,
		"USER":    a.name,
		"LOGNAME": a.name,
		"SHELL":   shell,
		"PATH":    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"LANG":    "C.UTF-8",

		"TERM":                "dumb",
		"PAGER":               "cat",
		"GIT_PAGER":           "cat",
		"GIT_TERMINAL_PROMPT": "0",
		"DEBIAN_FRONTEND":     "noninteractive",
		"PYTHONUNBUFFERED":    "1",
		// The system is the sandbox's own, and not worth protecting from pip.
		"PIP_BREAK_SYSTEM_PACKAGES": "1",
	}
	// Chromium's own sandbox needs a user namespace, and refuses root.
	if !onGVisor || a.uid == 0 {
		env["CHROME_EXTRA_FLAGS"], env["PUPPETEER_DANGEROUS_NO_SANDBOX"] = "--no-sandbox", "true"
	}
	return env
}

// suitTerminal changes the defaults for an interactive command.
func suitTerminal(env map[string]string) {
	env["TERM"] = "xterm-256color"
	for _, name := range []string{"PAGER", "GIT_PAGER", "GIT_TERMINAL_PROMPT"} {
		delete(env, name)
	}
}

// environment holds the variables of the image and of the sandbox.
type environment struct {
	mu sync.Mutex
	// leased lie over base, and vars are both. Each is replaced, never changed.
	base, leased, vars map[string]string
}

func (e *environment) change(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
	e.vars = merged(e.base, e.leased)
}

func (e *environment) add(vars map[string]string) {
	e.change(func() { e.base = merged(e.base, vars) })
}

func (e *environment) addBeneath(vars map[string]string) {
	e.change(func() { e.base = merged(vars, e.base) })
}

func (e *environment) addLeased(vars map[string]string) {
	e.change(func() { e.leased = merged(e.leased, vars) })
}

func (e *environment) forgetLeased() { e.change(func() { e.leased = nil }) }

func merged(below, above map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, below)
	maps.Copy(all, above)
	return all
}

func (e *environment) snapshot() map[string]string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.vars
}

// which returns those of the programs that a command would find.
func (e *environment) which(programs []string) []string {
	searchPath := cmp.Or(e.snapshot()["PATH"], defaultEnv(account{}, "")["PATH"])
	return slices.DeleteFunc(programs, func(program string) bool { return lookPath(program, searchPath, "/") == "" })
}
