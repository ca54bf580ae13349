package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/text"
)

const (
	maxCodeBytes = 1 << 20
	// untilStopped is the longest timeout, for someone who can press Ctrl-C.
	untilStopped = 86400
)

func (a *app) sandboxCode() *cobra.Command {
	cell := api.Cell{TimeoutS: untilStopped}
	command := &cobra.Command{
		Use: "code SANDBOX [CODE]", Short: "Run a cell of code in a sandbox, which keeps its variables", Args: takes(1, 2),
		Long: "Run a cell of code in a sandbox, and print its output and the value of its last expression.\n" +
			"Without CODE, it is read from stdin. Ctrl-C interrupts the cell, and its variables stay.\n\n" +
			"The exit status is 1 if the cell failed, 124 after a timeout, or 125 if Sublet itself failed.",
		Example: "  sublet sandbox code $box 'x = 6 * 7'\n  sublet sandbox code $box x\n" +
			"  sublet sandbox code $box --pictures . < plot.py",
	}
	flags := command.Flags()
	flags.StringVarP((*string)(&cell.Language), "language", "l", "", "python (the default), javascript, typescript or bash")
	flags.StringVar(&cell.ContextID, "context", "", "run in the context of this `id`, which is made at its first use")
	flags.VarP((*seconds)(&cell.TimeoutS), "timeout", "t", "interrupt the cell after this long, such as 90 or 10m")
	envFlag(flags, &cell.Env)
	pictures := flags.String("pictures", "", "save plots and images in this `folder`")
	command.RunE = a.attached(func(ctx context.Context, s *session, args []string) (err error) {
		if cell.Code, err = codeOf(args[1:]); err != nil {
			return err
		}
		end, err := a.runCell(ctx, s, api.InSandbox{SandboxID: args[0]}, cell, *pictures)
		if err != nil || end.Error == nil {
			return err
		} else if end.Error.Name == api.CellTimedOut && strings.Contains(end.Error.Value, "timeout_s") {
			return &exit{status: statusTimeout}
		}
		return &exit{status: 1}
	})
	return command
}

func codeOf(args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	code, err := io.ReadAll(io.LimitReader(os.Stdin, maxCodeBytes+1))
	switch {
	case len(code) > maxCodeBytes:
		err = errors.New("the code is longer than 1 MiB; copy it into the sandbox as a file")
	case !text.Valid(code):
		err = errors.New("the code is not UTF-8 text; save it as that")
	}
	return string(code), err
}

func (a *app) runCell(
	ctx context.Context, s *session, in api.InSandbox, cell api.Cell, pictures string,
) (end api.Execution, err error) {
	if a.json {
		request := api.RunCodeRequest{InSandbox: in, Cell: cell, Bounded: api.Bounded{MaxBytes: api.LargestMaxBytes}}
		if end, err = s.RunCode(ctx, request); err != nil {
			return end, err
		}
		for _, result := range end.Results {
			_, saveErr := savePicture(result, pictures)
			err = errors.Join(err, saveErr)
		}
		return end, errors.Join(err, a.print(end, ""))
	}
	out := printer{encoding: api.UTF8}
	end, err = s.StreamCode(ctx, api.StreamCodeRequest{InSandbox: in, Cell: cell}, out.print, func(r api.Result) error {
		saved, err := savePicture(r, pictures)
		if saved != "" {
			warn("saved %s", saved)
		} else if err == nil && (r.PNG != nil || r.JPEG != nil) {
			warn("the cell has shown a picture, which --pictures would save")
		}
		return errors.Join(err, a.print(r, r.Text))
	})
	if failure := end.Error; failure != nil {
		fmt.Fprintln(os.Stderr, harmless(failure.Explained()))
	}
	warnNote(end.Note)
	return end, err
}

// savePicture gives a result's picture, if it has one, the first free name in a folder, if there is one.
func savePicture(r api.Result, folder string) (string, error) {
	picture, extension := r.PNG, "png"
	if picture == nil {
		picture, extension = r.JPEG, "jpg"
	}
	if picture == nil || folder == "" {
		return "", nil
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return "", err
	}
	for number := 1; ; number++ {
		name := fmt.Sprintf("%s/picture-%d.%s", strings.TrimSuffix(folder, "/"), number, extension)
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, os.ErrExist) {
			continue
		} else if err != nil {
			return "", err
		}
		_, err = file.Write(picture)
		return name, errors.Join(err, file.Close())
	}
}
