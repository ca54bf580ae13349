package sudo

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

const usage = "usage: sudo [-bEeHiknSsv] [-u user] [-g group] [-D folder] [--preserve-env=list] " +
	"[NAME=VALUE]... [command [arg]...]"

// options are a command line that has been read.
type options struct {
	request    guestapi.Sudo
	background bool
	// With an answer to print, or if idle, there is nothing to run.
	answer string
	idle   bool
}

var (
	// alwaysKept are the caller's variables that a command gets without -E.
	alwaysKept = []string{"PATH", "TERM", "COLORTERM", "LANG", "LC_ALL", "TZ"}
	// identity are the variables that a command never inherits, since they describe the caller.
	identity = []string{"USER", "LOGNAME", detachedVariable}
)

func parse(args []string) (o options, err error) {
	const all = "*"
	flags := pflag.NewFlagSet("sudo", pflag.ContinueOnError)
	r := &o.request
	flags.SetInterspersed(false)
	flags.SetOutput(io.Discard)
	flags.StringVarP(&r.User, "user", "u", "root", "run as this `user`, by name or as #uid")
	flags.StringVarP(&r.Group, "group", "g", "", "run with this `group`")
	flags.BoolVarP(&r.Shell, "shell", "s", false, "run a shell, which runs the command if there is one")
	flags.BoolVarP(&r.Login, "login", "i", false, "the same with a login shell, in the user's home")
	flags.BoolVarP(&o.background, "background", "b", false, "do not wait for the command")
	kept := flags.StringSliceP("preserve-env", "E", nil, "keep the caller's variables, or those of these `names`")
	flags.Lookup("preserve-env").NoOptDefVal = all
	folder := flags.StringP("chdir", "D", "", "start in this `folder`")
	setHome := flags.BoolP("set-home", "H", false, "set HOME to the user's, even with -E")
	edit := flags.BoolP("edit", "e", false, "run the caller's editor on the files")
	list := flags.BoolP("list", "l", false, "say what is allowed, which is everything")
	version := flags.BoolP("version", "V", false, "say what this is")
	help := flags.BoolP("help", "h", false, "print this")
	// There is no password, so these have nothing to do.
	validate := flags.BoolP("validate", "v", false, "succeed")
	forget := flags.BoolP("reset-timestamp", "k", false, "ignored")
	forgetAll := flags.BoolP("remove-timestamp", "K", false, "ignored")
	flags.BoolP("non-interactive", "n", false, "ignored")
	flags.BoolP("stdin", "S", false, "ignored")
	flags.BoolP("askpass", "A", false, "ignored")
	flags.StringP("prompt", "p", "", "ignored")
	if err := flags.Parse(args); err != nil {
		return o, fmt.Errorf("%w\n%s", err, usage)
	}

	words := flags.Args()
	if *edit && len(words) > 0 {
		words = append(editor(), words...)
	}
	assigned := 0
	for assigned < len(words) && isAssignment(words[assigned]) {
		assigned++
	}
	r.Argv = bytesOf(words[assigned:])
	r.Shell = r.Shell || r.Login
	switch {
	case *help:
		o.answer = usage + "\n\n" + strings.TrimRight(flags.FlagUsages(), "\n")
	case *version:
		o.answer = "Sublet's sudo, which needs no password"
	case *list:
		o.answer = "    (ALL : ALL) NOPASSWD: ALL"
	case len(r.Argv) == 0 && !r.Shell:
		o.idle = *validate || *forget || *forgetAll
		if !o.idle {
			return o, errors.New(usage)
		}
	}
	o.background = o.background && os.Getenv(detachedVariable) == ""

	keeps := func(name string) bool {
		if name == "HOME" && (*setHome || r.Login) || slices.Contains(identity, name) {
			return false
		}
		return slices.Contains(*kept, all) || slices.Contains(*kept, name) || slices.Contains(alwaysKept, name)
	}
	r.Env = bytesOf(slices.Concat(variables(keeps), aboutCaller(words[assigned:]), words[:assigned]))
	r.Cwd, err = startingFolder(*folder, r.Login)
	return o, err
}

// isAssignment reports whether word has the form NAME=VALUE.
func isAssignment(word string) bool {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	name, _, found := strings.Cut(word, "=")
	return found && strings.IndexAny(name, letters) == 0 && strings.Trim(name, letters+"0123456789") == ""
}

// editor returns the caller's editor. Running it as the other user is safe, since the caller may become any user.
func editor() []string {
	for _, name := range []string{"SUDO_EDITOR", "VISUAL", "EDITOR"} {
		if words := strings.Fields(os.Getenv(name)); len(words) > 0 {
			return words
		}
	}
	if _, err := exec.LookPath("editor"); err == nil {
		return []string{"editor"}
	}
	return []string{"vi"}
}

func variables(keeps func(name string) bool) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !keeps(name)
	})
}

func aboutCaller(command []string) []string {
	const longest = 4096
	name := os.Getenv("USER")
	if account, err := user.LookupId(strconv.Itoa(os.Getuid())); err == nil {
		name = account.Username
	}
	line := strings.Join(command, " ")
	return []string{
		"SUDO_USER=" + name, "SUDO_UID=" + strconv.Itoa(os.Getuid()), "SUDO_GID=" + strconv.Itoa(os.Getgid()),
		"SUDO_COMMAND=" + line[:min(len(line), longest)],
	}
}

func startingFolder(chosen string, login bool) ([]byte, error) {
	if chosen == "" && login {
		return nil, nil
	}
	folder, err := filepath.Abs(chosen)
	return []byte(folder), err
}

func bytesOf(words []string) [][]byte {
	all := make([][]byte, len(words))
	for i, word := range words {
		all[i] = []byte(word)
	}
	return all
}
