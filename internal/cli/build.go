package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/cli/buildcontext"
	"github.com/sublet-sh/sublet/internal/dockerfile"
)

func (a *app) buildCommand() *cobra.Command {
	var request api.BuildImageRequest
	var file, network string
	var secrets []string
	var detach bool
	command := &cobra.Command{
		Use: "build DIR -t NAME", Short: "Build an image from a Dockerfile", Args: takes(1, 1),
		Long: `Build an image of the project from a Dockerfile, with no Docker. Each RUN gets a sandbox,
which has a network if the project does. Steps that have not changed come from a cache.
Of DIR, the server gets only what the Dockerfile copies and .dockerignore leaves in.`,
		Example: `  sublet build -t tools . && sublet run --image tools --dir . -- make test
  sublet build -t app:2 -f deploy/Dockerfile --target prod --build-arg VERSION=2 .
  sublet build -t app --secret id=npm,src=vault://npm/token .`,
		RunE: a.connected(func(ctx context.Context, s *session, args []string) (err error) {
			request.InProject, request.MaxBytes = s.project, 1
			if request.Network, err = parseBuildNetwork(network); err != nil {
				return err
			}
			if len(request.Names) == 0 {
				return errors.New(`give the image a name with -t, as in "sublet build -t tools ."`)
			}
			if request.Secrets, err = parseBuildSecrets(secrets); err != nil {
				return err
			}
			if err := s.prepareBuild(ctx, &request, args[0], file); err != nil {
				return err
			}
			return a.build(ctx, s, request, detach)
		}),
	}
	flags := command.Flags()
	flags.StringArrayVarP(&request.Names, "tag", "t", nil, "a `name` for the image, such as tools or tools:2")
	flags.StringVarP(&file, "file", "f", "", "the Dockerfile's `path`, or - for stdin (default DIR/Dockerfile)")
	flags.Var(pairs{into: &request.BuildArgs, inherit: true}, "build-arg",
		"give an ARG its value; a bare NAME takes that from here")
	flags.StringArrayVar(&secrets, "secret", nil,
		"offer a secret to RUN --mount=type=secret, as `id=ID,src=vault://service/key`")
	flags.StringVar(&request.Target, "target", "", "the `stage` to build (default the last)")
	flags.BoolVar(&request.NoCache, "no-cache", false, "run every step, even one that is cached")
	flags.Var((*seconds)(&request.Timeout), "timeout", "end the build after this long, such as 2h (default 1h)")
	flags.BoolVarP(&detach, "detach", "d", false, "print the id of the build's job and leave it running")
	flags.StringVar(&network, "network", "default", "the `mode`: none, or default for the project's hosts")
	narrowingFlags(flags, &request.Narrowing, "")
	isolationFlag(flags, &request.Isolation)
	resourceFlags(flags, &request.Resources)
	return command
}

// parseBuildNetwork takes Docker's words. It returns nil for the project's own.
func parseBuildNetwork(mode string) (*bool, error) {
	if mode != "none" && mode != "default" {
		return nil, errors.New("--network takes none or default; no build has the host's network")
	} else if mode == "none" {
		return new(false), nil
	}
	return nil, nil //nolint:nilnil // the server decides
}

// parseBuildSecrets repeats no flag, in which someone may have written a value.
func parseBuildSecrets(flags []string) (map[string]string, error) {
	secrets := map[string]string{}
	for _, flag := range flags {
		fields := map[string]string{}
		for field := range strings.SplitSeq(flag, ",") {
			name, value, _ := strings.Cut(field, "=")
			fields[strings.Replace(name, "source", "src", 1)] = value
		}
		if len(fields) != 2 || fields["id"] == "" || !strings.HasPrefix(fields["src"], api.VaultScheme) {
			return nil, errors.New(`--secret takes id=ID,src=vault://service/key; ` +
				`a secret comes from the vault, where "sublet secret set" stores it`)
		}
		secrets[fields["id"]] = fields["src"]
	}
	return secrets, nil
}

// prepareBuild gives a request its Dockerfile and its context, which it uploads unless the server has it.
func (s *session) prepareBuild(ctx context.Context, r *api.BuildImageRequest, folder, file string) (err error) {
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return fmt.Errorf(`%s is not a folder; give the one that the Dockerfile copies from, such as "."`, folder)
	}
	if file == "" {
		file = dockerfileIn(folder)
	}
	if r.Dockerfile, err = readText(file, api.MaxDockerfileBytes); err != nil {
		return err
	}
	plan, err := dockerfile.Parse(r.Dockerfile, r.Target, r.BuildArgs)
	if err != nil {
		return err
	}
	paths := plan.ContextPaths()
	if paths == nil {
		return nil
	}
	ignore, err := readText(file+".dockerignore", api.MaxDockerfileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		ignore, err = readText(filepath.Join(folder, ".dockerignore"), api.MaxDockerfileBytes)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	files, err := buildcontext.Choose(folder, paths, ignore)
	if err != nil {
		return err
	}
	r.Context = files.Key
	return s.sendContext(ctx, files)
}

// dockerfileIn returns a folder's Dockerfile, or else its Containerfile if it has that.
func dockerfileIn(folder string) string {
	for _, name := range []string{"Dockerfile", "Containerfile"} {
		if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
			return filepath.Join(folder, name)
		}
	}
	return filepath.Join(folder, "Dockerfile")
}

func (s *session) sendContext(ctx context.Context, files *buildcontext.Context) error {
	at := api.InBuildContext{InProject: s.project, Key: files.Key}
	if _, err := s.GetBuildContext(ctx, at); api.CodeOf(err) != api.NotFound {
		return err
	}
	archive, packed := io.Pipe()
	defer archive.Close()
	go func() {
		buffered := bufio.NewWriterSize(packed, 256<<10)
		err := files.Pack(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		packed.CloseWithError(err)
	}()
	shown := showProgress(archive, files.Bytes)
	defer shown.finish()
	_, err := s.PutBuildContext(ctx, at, shown)
	return err
}

func (a *app) build(ctx context.Context, s *session, request api.BuildImageRequest, detach bool) error {
	var job api.Job
	start := func() (_ api.Job, err error) {
		job, err = s.BuildImage(ctx, request)
		return job, err
	}
	if detach {
		if _, err := start(); err != nil {
			return err
		}
		return a.print(job.JobSummary, job.JobID)
	}
	end, err := s.followJob(ctx, false, start)
	switch failed := end.ExitCode == nil || *end.ExitCode != 0; {
	case failed && end.signaled:
		return &exit{statusSignal + int(syscall.SIGINT), errors.New("the build was interrupted")}
	case end.Reason == api.ReasonLost:
		return errors.New("the server stopped during the build; start it again, and its finished steps are cached")
	case failed:
		return err
	case !a.json:
		return a.print(nil, job.Build.Names[0])
	}
	image, err := s.GetProjectImage(ctx, s.image(job.Build.Names[0]))
	if err != nil {
		return err
	}
	return a.print(image, image.Image)
}
