package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/cli/agent"
)

const maxSettingsBytes = 32 << 20

// prepare readies the sandbox for the program, and returns the arguments to put before the user's.
// It may add PATH to the keys' env.
func (r *agentRun) prepare(ctx context.Context, install agent.Install, keys agentKeys) ([]string, error) {
	for name, source := range install.Copies {
		if err := r.copyProgram(ctx, source, path.Join(agent.OwnPrograms, name)); err != nil {
			return nil, fmt.Errorf("copying %s into the sandbox: %w", source, err)
		}
	}
	command := api.Command{Cmd: r.setupScript(install, keys), Env: keys.env}
	result, err := r.Exec(ctx, api.ExecRequest{InSandbox: r.inSandbox(), Command: command})
	if err != nil {
		return nil, err
	}
	lines := strings.Split(result.Stdout, "\n")
	if result.ExitCode == nil || *result.ExitCode != 0 || len(lines) != len(keys.addresses)+3 {
		return nil, fmt.Errorf("cannot run %s in the sandbox: %s", r.program,
			strings.TrimSpace(result.Stderr+" "+either(result.ExitCode == nil, string(result.Reason), "")))
	}
	if result.BlockedHosts != nil {
		news := fmt.Sprintf(`the network policy blocks the model's API at %s; add it to the hosts of `+
			`"sublet project network", and to the agent's own --allow-hosts if it has that`,
			strings.Join(result.BlockedHosts, ", "))
		if r.profile.IsKnown {
			return nil, errors.New(news)
		}
		warn("%s", news) // it may use none of them
	}
	if install.SearchFirst != "" {
		keys.env["PATH"] = install.SearchFirst + ":" + lines[1]
	}
	start := agent.Start{Folder: lines[0], Args: r.args, Env: keys.env, Keys: map[string]string{}}
	start.CanNest = r.sandbox.Isolation == api.IsolationGVisor
	for i, variable := range keys.variables() {
		start.Keys[variable] = lines[2+i]
	}
	return r.configure(ctx, start)
}

func (r *agentRun) copyProgram(ctx context.Context, source, target string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	at := api.AtPath{InSandbox: r.inSandbox(), Path: target}
	_, err = r.UploadFile(ctx, api.UploadFileRequest{AtPath: at, Mode: "0755"}, file)
	return err
}

// setupScript prints the folder, PATH and the placeholders, one to a line.
// It also connects to each API, so that its result names those that the network policy blocks.
func (r *agentRun) setupScript(install agent.Install, keys agentKeys) string {
	const missing = "it is not there; if the draft is older than it, sync that, and if it is hidden, pass --show"
	lines := []string{"set -e", fmt.Sprintf("command -v %s >/dev/null || { echo %q >&2; exit 1; }",
		shellescape.Quote(install.Path), either(path.IsAbs(install.Path), missing, "the image does not have it"))}
	links := overlaid(nil, r.profile.Links)
	if own := path.Join(agent.OwnPrograms, path.Base(r.program)); path.IsAbs(install.Path) && install.Path != own {
		links[own] = install.Path // for a shell in the sandbox
	}
	for link, target := range links {
		lines = append(lines, shellescape.QuoteCommand([]string{"mkdir", "-p", path.Dir(link)})+" && "+
			shellescape.QuoteCommand([]string{"ln", "-sfn", target, link})+" || true")
	}
	lines = append(lines, "pwd -P", `echo "$PATH"`)
	for _, variable := range keys.variables() {
		lines = append(lines, `echo "$`+variable+`"`)
	}
	for _, address := range slices.Compact(slices.Sorted(maps.Values(keys.addresses))) {
		host, port, _ := net.SplitHostPort(address) // which JoinHostPort has made
		lines = append(lines, "(read -r -t 0.2 <"+shellescape.Quote("/dev/tcp/"+host+"/"+port)+") 2>/dev/null &")
	}
	return strings.Join(append(lines, "wait"), "\n")
}

// configure changes the program's settings in the login's folder.
func (r *agentRun) configure(ctx context.Context, start agent.Start) (args []string, err error) {
	if r.profile.Configure == nil {
		return nil, nil
	}
	at := api.AtPath{InSandbox: r.inSandbox(), Path: path.Join(r.profile.Login, r.profile.Settings)}
	file, err := r.DownloadFile(ctx, api.DownloadFileRequest{AtPath: at})
	if err == nil {
		defer file.Close()
		start.Settings, err = readAtMost(file, maxSettingsBytes, at.Path)
	}
	if err != nil && api.CodeOf(err) != api.NotFound {
		return nil, err
	}
	settings, args, err := r.profile.Configure(start)
	if err != nil {
		warn("%s is left as it is, since %v", at.Path, err) // the program knows best what to do about that
		return args, nil
	}
	if !bytes.Equal(settings, start.Settings) {
		_, err = r.UploadFile(ctx, api.UploadFileRequest{AtPath: at, Mode: "0600"}, bytes.NewReader(settings))
	}
	return args, err
}
