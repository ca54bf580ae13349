package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sublet-sh/sublet/api"
)

func (a *app) diffCommand() *cobra.Command {
	var request api.DiffDraftRequest
	command := &cobra.Command{
		Use: "diff [DRAFT] [flags] [-- PATH...]", Short: "Show a draft's new commits and changes",
		Long: `Show a draft's new commits, and a patch in git's format. Files that git ignores are left
out unless you name them. On a terminal it has colour and a pager, and shows escapes as text.
Elsewhere it is for git apply. Secrets are masked in both.

` + draftNameHelp,
		Example: "  sublet diff\n  sublet diff fix --stat\n  sublet diff fix -- src",
	}
	command.Flags().BoolVar(&request.Stat, "stat", false, "only count each file's changed lines")
	command.Flags().BoolVar(&request.Commits, "commits", false,
		"show the patch of each new commit, and not that of the files")
	onDraft(command, a.asAdminIfPossible, func(ctx context.Context, s *session, at api.InDraft) error {
		onTerminal := term.IsTerminal(syscall.Stdout)
		request.InDraft, request.Binary = at, !onTerminal && !a.json
		patch, err := s.DiffDraft(ctx, request)
		if err != nil {
			return err
		}
		defer patch.Close()
		buffered := bufio.NewReader(patch)
		if _, err := buffered.Peek(1); errors.Is(err, io.EOF) && !a.json {
			s.mentionIgnored(ctx, at, "name their paths to see them")
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if a.json {
			whole, err := io.ReadAll(buffered)
			return cmp.Or(err, a.print(api.Diff{Diff: string(whole)}, ""))
		}
		return printPatch(buffered)
	})
	return command
}

// printPatch pages a patch for a terminal, and gives anything else its bytes.
func printPatch(patch io.Reader) error {
	if term.IsTerminal(syscall.Stdout) {
		return page(bufio.NewReader(patch))
	}
	_, err := io.Copy(os.Stdout, patch)
	return err
}

// page shows a patch through the user's pager.
func page(patch *bufio.Reader) error {
	coloured := os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	command := pagerCommand()
	if command == "" {
		return showPatch(os.Stdout, patch, coloured)
	}
	pager := exec.CommandContext(context.Background(), "sh", "-c", command)
	pager.Stdout, pager.Stderr = os.Stdout, os.Stderr
	// As git has it: show colour, and leave a short text on the screen.
	pager.Env = append(os.Environ(), "LESS="+cmp.Or(os.Getenv("LESS"), "FRX"))
	input, err := pager.StdinPipe()
	if err == nil {
		err = pager.Start()
	}
	if err != nil {
		return err
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT) // which is the pager's, while it has the terminal
	if err = showPatch(input, patch, coloured); errors.Is(err, syscall.EPIPE) {
		err = nil // the user has seen enough
	}
	input.Close()
	if waitErr := pager.Wait(); waitErr != nil {
		return cmp.Or(err, fmt.Errorf("the pager %q failed: %w", command, waitErr))
	}
	return err
}

func pagerCommand() string {
	for _, name := range []string{"GIT_PAGER", "PAGER"} {
		if command, set := os.LookupEnv(name); set {
			return command
		}
	}
	if _, err := exec.LookPath("less"); err != nil {
		return ""
	}
	return "less"
}

// showPatch writes a patch so that a terminal acts on nothing in it.
func showPatch(to io.Writer, patch *bufio.Reader, coloured bool) error {
	out := bufio.NewWriter(to)
	var inHunk bool
	for {
		line, readErr := patch.ReadString('\n')
		if line == "" {
			if errors.Is(readErr, io.EOF) {
				readErr = nil
			}
			return cmp.Or(out.Flush(), readErr)
		}
		inHunk = strings.HasPrefix(line, "@@") || inHunk && !strings.HasPrefix(line, "diff ")
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			cells[i] = harmless(cell)
		}
		shown := strings.Join(cells, "\t")
		if colour := colourOf(line, inHunk); coloured && colour != "" {
			shown = "\x1b[" + colour + "m" + shown + "\x1b[m"
		}
		if _, err := fmt.Fprintln(out, shown); err != nil {
			return err
		}
	}
}

func colourOf(line string, inHunk bool) string {
	const bold, red, green, cyan = "1", "31", "32", "36"
	switch {
	case line[0] == ' ' || line[0] == '\n' || line[0] == '\\':
		return ""
	case !inHunk:
		return bold
	case line[0] == '+':
		return green
	case line[0] == '-':
		return red
	}
	return cyan
}
