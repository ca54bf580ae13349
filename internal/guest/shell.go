package guest

import (
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

func findShell() string {
	for _, shell := range []string{"/bin/bash", "/usr/bin/bash"} {
		if unix.Access(shell, unix.F_OK) == nil {
			return shell
		}
	}
	return "/bin/sh"
}

// shellWords are the first words that keep the shell running next to the program.
var shellWords = []string{"time", "eval", "command", "builtin", "coproc", "source", "."}

func replacesTheShell(script string) bool {
	final := finalCommand(script)
	return final != "" && !slices.Contains(shellWords, strings.Fields(final)[0])
}

// scriptFD is the descriptor from which a shell reads its script. Dash can name none
// above 9, and start-up files like to use 3 for a log and 9 for a lock.
const scriptFD = 8

// A loader is the -c argument that reads a script and runs it. It uses only builtins,
// opens no file, and runs nothing unless it has read the script's terminator.
const (
	// The variable is the one in which bash -c keeps its script. A profile's "set -a" would export it.
	bashLoader = `IFS= read -r -d '' -u 8 BASH_EXECUTION_STRING && export -n BASH_EXECUTION_STRING && exec 8<&- ` +
		`|| exit 126; eval -- "$BASH_EXECUTION_STRING"`
	// Other shells read only lines, so their script comes as one: see [asOneLine].
	posixLoader = `IFS= read -r _sublet <&8 && exec 8<&- || exit 126; _sublet_nl='` + "\n" + `'; eval "$_sublet"`
	// checkIn goes before a lone program, to show that the shell got past its start-up files.
	checkIn = `read -r -u 8 _ && exec 8<&- && `
)

// useShell runs script without leaving it in the arguments of a live shell, where
// pgrep -f and pkill -f would match it and the kernel would limit its size.
// Bash replaces itself with a lone program, whose signals and death are then the
// command's own, so that case can stay a plain -c.
func (c *command) useShell(shell, script string, login bool, env map[string]string) {
	const longestArgument = 4096
	name := path.Base(shell)
	argument := script
	switch {
	case name == "sh":
		argument = posixLoader
		c.script = asOneLine(script)
	case len(script) > longestArgument || !replacesTheShell(script):
		argument = bashLoader
		c.script = script + "\x00"
	case login || env["BASH_ENV"] != "" || env["SHELLOPTS"] != "":
		argument = checkIn + script
		c.script = "\n"
	}
	c.path = shell
	c.argv = []string{name, "-c", argument}
	if login {
		c.argv = slices.Insert(c.argv, 1, "-l")
	}
}

// asOneLine returns a line that runs script. Joining lines in the shell would take quadratic time.
func asOneLine(script string) string {
	quoted := strings.ReplaceAll(script, "'", `'\''`)
	quoted = strings.ReplaceAll(quoted, "\n", `'"$_sublet_nl"'`)
	return "eval 'unset _sublet _sublet_nl; " + quoted + "'\n"
}

// A scriptFile shares its offset with the shell's descriptor, and so tells whether the shell has read it.
type scriptFile struct {
	file *os.File // nil if the command has no script to read
	size int64
}

// addScript gives child its script as [scriptFD].
func addScript(child *descriptors, script string) (scriptFile, error) {
	const closed = ^uintptr(0)
	for len(*child) < scriptFD {
		*child = append(*child, closed)
	}
	if err := child.addContent([]byte(script)); err != nil {
		return scriptFile{}, err
	}
	fd, err := unix.FcntlInt((*child)[scriptFD], unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return scriptFile{}, err
	}
	return scriptFile{file: os.NewFile(uintptr(fd), "script"), size: int64(len(script))}, nil
}

func (s scriptFile) unread() bool {
	offset, err := s.file.Seek(0, io.SeekCurrent)
	return err == nil && offset < s.size
}

const unreadScript = "the shell ended before it had read the script, so none of it ran; " +
	"look for exit, exec or a use of descriptor 8 in the shell's profile and in BASH_ENV"
