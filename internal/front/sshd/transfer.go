package sshd

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// programFolders are where a transfer's program may be, if the command names a folder.
var programFolders = []string{"", "/bin/", "/usr/bin/", "/usr/local/bin/"}

// scpOption matches the options that scp sends to its other end. Others, such as -S, would run a program.
var scpOption = regexp.MustCompile(`^-[dfprtv]+$`)

// parseTransfer returns the words of a command that is the remote end of a copy by scp, rsync or git, or else nil.
// Such a command is not masked, so anything that needs a shell does not count as one.
func parseTransfer(script string) []guestapi.Word {
	words := splitWords(script)
	var argv []string
	for _, word := range words {
		argv = append(argv, word.Text)
	}
	programAt := 0
	if len(argv) > 0 && argv[0] == "sudo" { // as with --rsync-path="sudo rsync"
		programAt = 1
	}
	if len(argv) < programAt+2 || words[programAt].InHome {
		return nil
	}
	folder, program := path.Split(argv[programAt])
	if !slices.Contains(programFolders, folder) || !onlyCopies(program, argv[programAt+1:]) {
		return nil
	}
	return words
}

func onlyCopies(program string, arguments []string) bool {
	switch program {
	case "scp":
		return isRemoteSCP(arguments)
	case "rsync":
		// A daemon reads a file of settings, which can name commands.
		return arguments[0] == "--server" && !slices.Contains(arguments, "--daemon")
	case "git-upload-pack":
		// Its counterpart, git-receive-pack, passes on what hooks print, and so stays masked.
		return len(arguments) == 1 && !strings.HasPrefix(arguments[0], "-")
	default:
		return false
	}
}

func isRemoteSCP(arguments []string) bool {
	remote := false
	for _, argument := range arguments {
		switch {
		case argument == "--":
			return remote
		case scpOption.MatchString(argument):
			remote = remote || strings.ContainsAny(argument, "ft")
		case strings.HasPrefix(argument, "-"):
			return false
		}
	}
	return remote
}
