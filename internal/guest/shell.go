package guest

import (
	"path"
	"regexp"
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

// oneProgram matches a script that only names a program and its arguments, perhaps after setting the scene.
var oneProgram = regexp.MustCompile(`^(?:(?:cd|export|source|\.) ` + plainWords + `&& *)*([\w./~]` + plainWords + `)$`)

// plainWords matches words that run no command of their own.
const plainWords = `(?:[^;&|<>()$'"\\\n\x60]|\$\w|'[^']*'|"(?:[^"$\\\x60]|\$\w)*")*`

// shellWords are the first words that keep the shell running next to the program.
var shellWords = []string{"time", "eval", "command", "builtin", "coproc", "source", "."}

func replacesTheShell(script string) bool {
	match := oneProgram.FindStringSubmatch(script)
	return match != nil && !slices.Contains(shellWords, strings.Fields(match[1])[0])
}

// useShell runs script without leaving it in the arguments of a live shell, where
// pgrep -f and pkill -f would match it and the kernel would limit its size.
// Bash replaces itself with a lone program, whose signals and death are then the
// command's own, so that case can stay a plain -c.
func (c *command) useShell(shell, script string, login bool) {
	const longestArgument = 4096
	name := path.Base(shell)
	switch {
	case name == "sh":
		c.script, script = script, `eval "$(cat <&3)" 3<&-`
	case len(script) > longestArgument || !replacesTheShell(script):
		c.script, script = script, `eval -- "$(</dev/fd/3)" 3<&-`
	}
	if c.path, c.argv = shell, []string{name, "-c", script}; login {
		c.argv = slices.Insert(c.argv, 1, "-l")
	}
}
