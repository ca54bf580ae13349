package agent

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// An Install says how a sandbox gets a program of this machine, and as little as possible of what lies beside it.
type Install struct {
	// Path is the program's in the sandbox.
	Path string
	// Folders are to be shown read-only, at their own paths.
	Folders []Folder
	// Copies are single files for [OwnPrograms], by their names there.
	Copies map[string]string
	// SearchFirst is the folder of its interpreter, if that must come first on PATH.
	SearchFirst string
}

// A Folder is that of a package or a toolchain.
type Folder struct {
	Path string
	// Hide has patterns, as in .gitignore.
	Hide []string
}

// systemFolders are in every sandbox of the host's image.
var systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"}

// Locate finds a program as a shell would. The sandbox has a draft of project, and the folders in shown.
func Locate(program, project string, shown []string) (Install, error) {
	found, err := lookPath(program)
	if err != nil {
		return Install{}, fmt.Errorf("cannot run %s: %w; install it on this machine, "+
			"or name an --image that has it", program, err)
	}
	l := locator{Install: Install{Copies: map[string]string{}}, shown: slices.Concat(systemFolders, shown)}
	l.project, l.isProjects = project, isWithin(found, project)
	if l.Path, err = l.add(found); err != nil {
		return Install{}, err
	}
	l.isProjects = l.isProjects || isWithin(l.Path, "/work")
	interpreter := interpreterOf(found)
	if filepath.IsAbs(interpreter) {
		l.shown = append(l.shown, project)
		l.showLinks(interpreter)
	} else if interpreter != "" {
		if found, err = lookPath(interpreter); err != nil {
			return Install{}, fmt.Errorf("cannot run %s, which needs %s: %w; install that", program, interpreter, err)
		}
		if found, err = l.add(found); err == nil && !isWithin(found, systemFolders...) {
			l.SearchFirst = filepath.Dir(found)
		}
	}
	return l.Install, err
}

func lookPath(program string) (string, error) {
	found, err := exec.LookPath(program)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	return filepath.Abs(found)
}

type locator struct {
	Install
	project string
	shown   []string
	// isProjects says that the project has chosen the files, by its links and its first lines. It is not trusted.
	isProjects bool
}

var usualInterpreter = regexp.MustCompile(`^(node|deno|bun|python|pypy|ruby|perl|php|bash|zsh|sh)[0-9.]*$`)

// mayTake reports whether a file that the sandbox does not have can be brought in without the user's word.
func (l *locator) mayTake(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.Mode().IsRegular() && (!l.isProjects || usualInterpreter.MatchString(filepath.Base(file)))
}

// add returns the path that a program gets in the sandbox.
func (l *locator) add(found string) (string, error) {
	file, err := filepath.EvalSymlinks(found)
	switch {
	case err != nil:
		return "", err
	case isWithin(file, l.project):
		return "/work" + strings.TrimPrefix(file, l.project), nil
	case isWithin(found, systemFolders...) && isWithin(file, systemFolders...):
		return found, nil // some programs go by the name of their link
	case l.show(file):
		return file, nil
	case !l.mayTake(file):
		return "", fmt.Errorf("a program of this folder leads to %q, which lies outside it; "+
			"to let that in, add its folder with --mount", file)
	}
	// A private bin folder is where people keep scripts with keys in them.
	l.Copies[filepath.Base(found)] = file
	return filepath.Join(OwnPrograms, filepath.Base(found)), nil
}

// show reports whether the sandbox has a file at its own path, and adds its package if it is in one.
func (l *locator) show(file string) bool {
	if isWithin(file, l.shown...) {
		return true
	}
	folder, found := packageOf(file)
	if found = found && l.mayTake(file); found {
		l.Folders, l.shown = append(l.Folders, folder), append(l.shown, folder.Path)
	}
	return found
}

// showLinks shows each step of the way to a file, as from a virtual environment to its Python.
func (l *locator) showLinks(path string) {
	const maxLinks = 40
	for range maxLinks {
		l.show(path)
		target, err := os.Readlink(path)
		if err != nil {
			return
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		path = target
	}
}

// packageOf returns the folder that was installed along with a program.
func packageOf(file string) (Folder, bool) {
	if above, _, found := strings.Cut(file, "/node_modules/"); found {
		return Folder{above + "/node_modules", []string{"npmrc"}}, true
	}
	parent := filepath.Dir(file)
	if filepath.Base(parent) == "versions" { // as Claude Code's installer has it
		return Folder{Path: parent}, true
	}
	root := filepath.Dir(parent)
	home, _ := os.UserHomeDir() // without one, there is none to protect
	has := func(pattern string) bool {
		matches, _ := filepath.Glob(filepath.Join(root, pattern))
		return matches != nil
	}
	switch {
	case filepath.Base(parent) != "bin" || isWithin(home, root) || root == filepath.Join(home, ".local"):
	case has("codex-package.json"):
		return Folder{Path: root}, true
	case has("pyvenv.cfg") || has("include/node") || has("lib/python3*/os.py"):
		return Folder{root, []string{"/*", "!/bin", "!/lib", "!/lib64", "!/include", "!/pyvenv.cfg", "npmrc"}}, true
	}
	return Folder{}, false
}

// interpreterOf returns the program that a script's first line names, directly or through env.
func interpreterOf(script string) string {
	const maxLineBytes = 256
	file, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, maxLineBytes)).ReadString('\n')
	line, isScript := strings.CutPrefix(line, "#!")
	for _, word := range strings.Fields(line) {
		if isScript && filepath.Base(word) != "env" && word[0] != '-' && !strings.Contains(word, "=") {
			return word
		}
	}
	return ""
}

func isWithin(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") })
}
