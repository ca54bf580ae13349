package guest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/sublet-sh/sublet/internal/text"
)

// loneProgram returns the path of the program that a script does nothing but run, or "".
// A name with no slash could be a builtin or a function, and one with quotes or patterns another file.
func loneProgram(script string) string {
	const longest = 4096
	script = strings.TrimPrefix(strings.TrimSpace(script), "exec -- ") // as the CLI sends it
	first, _, _ := strings.Cut(script, " ")
	if len(script) > longest || !strings.Contains(first, "/") || strings.ContainsAny(first, "'\"$~*?[{=\t") {
		return ""
	}
	if finalCommand(script) == "" {
		return ""
	}
	return first
}

// diagnose says why exec has failed with errno, if the start of the program shows that.
func (c *command) diagnose(errno syscall.Errno) string {
	if c.program != c.path {
		return "" // it is the shell that has failed to start
	}
	head := c.programHead()
	if cause := c.scriptFault(head); cause != "" {
		return cause
	}
	isBinary := strings.HasPrefix(head, "\x7fELF")
	switch {
	case errno == syscall.ENOENT && isBinary:
		return "its dynamic loader does not exist here; build it for this image's C library, or link it statically"
	case errno == syscall.ENOEXEC && head != "" && !isBinary && !strings.HasPrefix(head, "#!"):
		return "it is no binary and has no #! line; add one such as #!/bin/sh, or run it with its interpreter"
	}
	return ""
}

// diagnoseExit is [command.diagnose] for a program that a shell or env has tried to run.
func (c *command) diagnoseExit(code int) string {
	// These are the codes of a shell that could not run a program, or has refused an option such as "-e\r".
	couldNotRun, badOption := code == 126 || code == 127, code == 1 || code == 2
	if !couldNotRun && !badOption {
		return ""
	}
	head := c.programHead()
	// Some other interpreters, such as Perl, put up with a carriage return.
	if badOption && !strings.HasSuffix(interpreterOf(head), "sh") {
		return ""
	}
	return c.scriptFault(head)
}

// scriptFault names what keeps a script that starts with head from running, if anything does.
func (c *command) scriptFault(head string) string {
	line, _, _ := strings.Cut(head, "\n")
	interpreter := interpreterOf(head)
	switch {
	case strings.HasPrefix(head, "\xff\xfe"), strings.HasPrefix(head, "\xfe\xff"),
		strings.HasPrefix(head, "#\x00!\x00"), strings.HasPrefix(head, "\x00#\x00!"):
		return "it is saved as UTF-16; save it as UTF-8, with LF line ends"
	case strings.HasPrefix(head, text.BOM+"#!"):
		return "it has a byte order mark (BOM) before #!; save it as UTF-8 without one"
	case interpreter == "":
		return ""
	case strings.Contains(strings.TrimRight(line, "\r"), "\r"):
		return "it has carriage returns (CR) for line ends; save it with LF"
	case strings.HasSuffix(line, "\r"):
		return `it has Windows line ends (CRLF); save it with LF, or run sed -i 's/\r$//' on it`
	case c.lacks(interpreter):
		return fmt.Sprintf("its interpreter %s does not exist here; install that, or change the #! line", interpreter)
	}
	return ""
}

// interpreterOf returns the program that a #! line names, or "".
func interpreterOf(head string) string {
	rest, isScript := strings.CutPrefix(head, "#!")
	if !isScript {
		return ""
	}
	rest = strings.TrimLeft(rest, " \t")
	return rest[:strings.IndexAny(rest+"\n", " \t\n")]
}

// programHead returns as much of the program as the kernel looks at, or "" if its user cannot read it.
func (c *command) programHead() (head string) {
	const headBytes = 256
	if c.program == "" {
		return ""
	}
	_ = c.account.do(func() error { // without the file, there is only the usual message
		file, _, err := openRegular(c.resolve(c.program), os.O_RDONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		content, err := io.ReadAll(io.LimitReader(file, headBytes))
		head = string(content)
		return err
	})
	return head
}

func (c *command) lacks(file string) bool {
	return errors.Is(c.account.do(func() error {
		_, err := os.Stat(c.resolve(file))
		return err
	}), fs.ErrNotExist)
}

func (c *command) resolve(file string) string {
	if path.IsAbs(file) {
		return file
	}
	return c.cwd + "/" + file
}
