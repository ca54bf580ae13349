package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sublet-sh/sublet/api"
)

// A limitSetting is one of a project's limits. Its flag is its name after "max-".
type limitSetting struct {
	name, usage string
	field       **int
}

func limitSettings(l *api.Limits) []limitSetting {
	return []limitSetting{
		{"sandboxes", "live sandboxes", &l.MaxSandboxes},
		{"jobs", "running jobs; more queue", &l.MaxJobs},
		{"cpu-count", "processors of one sandbox", &l.MaxCPUCount},
		{"memory-mb", "memory of one sandbox, in MiB", &l.MaxMemoryMB},
		{"disk-mb", "scratch space of one sandbox, in MiB", &l.MaxDiskMB},
		{"processes", "processes and threads of one sandbox", &l.MaxProcesses},
		{"workspace-mb", "size of each workspace, in MiB", &l.MaxWorkspaceMB},
		{"snapshot-mb", "size of all its images and snapshots together, in MiB", &l.MaxSnapshotMB},
	}
}

func limitsCell(l api.Limits) string {
	cell := map[string]string{}
	for _, limit := range limitSettings(&l) {
		if *limit.field != nil {
			cell[limit.name] = strconv.Itoa(**limit.field)
		}
	}
	if l.MinIsolation != "" {
		cell["min-isolation"] = string(l.MinIsolation)
	}
	if l.AllowImages != nil {
		cell["images"] = "[" + strings.Join(l.AllowImages, " ") + "]"
	}
	return labelsCell(cell)
}

func defaultsCell(d api.Defaults) string {
	cell := map[string]string{}
	for name, value := range map[string]string{
		"image": d.Image, "workspace": d.Workspace, "timeout": strconv.Itoa(d.TimeoutS),
		"renew": strconv.FormatBool(d.Renew), "network": strconv.FormatBool(d.Network), "isolation": string(d.Isolation),
	} {
		if value != "" && value != "0" && value != "false" {
			cell[name] = value
		}
	}
	for name, value := range d.Env {
		cell["$"+name] = value
	}
	return labelsCell(cell)
}

// A settingChange is what the command line says of one of a project's settings.
type settingChange struct {
	current api.Project
	// clear is --clear, and changed reports whether another flag was given.
	clear   bool
	changed func(flag string) bool
}

// settingCommand shows one of a project's settings, after changing what its flags name.
func (a *app) settingCommand(name, short, example string, set func(context.Context, *session, settingChange) error) *cobra.Command {
	command := &cobra.Command{Use: name + " [PROJECT]", Short: short, Long: short + ". What you do not name stays as it is.", Example: example, Args: takes(0, 1)}
	afresh := command.Flags().Bool("clear", false, "start from those of a new project")
	command.RunE = a.onProject(func(ctx context.Context, s *session, p api.Project) (err error) {
		changes := false
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) { changes = changes || flag.Changed })
		if changes {
			if err = set(ctx, s, settingChange{p, *afresh, command.Flags().Changed}); err == nil {
				p, err = s.GetProject(ctx, s.project)
			}
		}
		if err != nil {
			return err
		}
		return printTable(a, p, []api.Project{p}, projectColumns)
	})
	return command
}

func (a *app) projectDefaults() *cobra.Command {
	var given api.Defaults
	var unset []string
	command := a.settingCommand("defaults", "Show or change what a project's calls get when they are silent",
		"  sublet project defaults ci --timeout 30m --env GITHUB_TOKEN=vault://github/token",
		func(ctx context.Context, s *session, c settingChange) error {
			d, changed := c.current.Defaults, c.changed
			setIf(c.clear, &d, api.Defaults{})
			d.Env = overlaid(d.Env, given.Env)
			for _, name := range unset {
				delete(d.Env, name)
			}
			setIf(changed("workspace"), &d.Workspace, given.Workspace)
			setIf(changed("image"), &d.Image, given.Image)
			setIf(changed("isolation"), &d.Isolation, given.Isolation)
			setIf(changed("timeout"), &d.TimeoutS, given.TimeoutS)
			setIf(changed("network"), &d.Network, given.Network)
			setIf(changed("renew"), &d.Renew, given.Renew)
			_, err := s.SetDefaults(ctx, api.SetDefaultsRequest{InProject: s.project, Defaults: d})
			return err
		})
	flags := command.Flags()
	flags.VarP(pairs{into: &given.Env}, "env", "e", "set a variable; for a secret, give its vault:// reference")
	flags.StringSliceVar(&unset, "unset", nil, "remove the variables of these `names`")
	flags.StringVarP(&given.Workspace, "workspace", "w", "", "the `name` of the workspace of sandboxes and jobs")
	flags.StringVar(&given.Image, "image", "", "the `name` of their image")
	flags.StringVar((*string)(&given.Isolation), "isolation", "", "the `kind` of their isolation: bubblewrap or gvisor")
	flags.VarP((*seconds)(&given.TimeoutS), "timeout", "t", "the length of a sandbox's lease")
	flags.BoolVar(&given.Network, "network", false, "give sandboxes and jobs a network")
	flags.BoolVar(&given.Renew, "renew", false, "start a lease again at each use")
	return command
}

func (a *app) projectLimits() *cobra.Command {
	given := map[string]*int{}
	var images []string
	var minIsolation string
	command := a.settingCommand("limits", "Show or change how much a project may have at once", "  sublet project limits ci --max-sandboxes 4 --max-jobs 2",
		func(ctx context.Context, s *session, c settingChange) error {
			request := api.SetLimitsRequest{InProject: s.project, Clear: c.clear}
			for _, limit := range limitSettings(&request.Limits) {
				setIf(c.changed("max-"+limit.name), limit.field, given[limit.name])
			}
			setIf(c.changed("allow-images"), &request.AllowImages, append([]string{}, images...))
			request.MinIsolation = api.Isolation(minIsolation)
			_, err := s.SetLimits(ctx, request)
			return err
		})
	for _, limit := range limitSettings(&api.Limits{}) {
		given[limit.name] = command.Flags().Int("max-"+limit.name, 0, limit.usage)
	}
	command.Flags().StringVar(&minIsolation, "min-isolation", "",
		"the weakest `kind` of isolation for its sandboxes, jobs and builds: bubblewrap or gvisor")
	command.Long += "\nWhere it has no limit of its own, the server's holds, and a sandbox may ask for four times the server's default."
	command.Flags().StringSliceVar(&images, "allow-images", nil, "the only `images` that it may use and have pulled, such as host,python,ghcr.io/my-team/*; it replaces the list")
	return command
}

func (a *app) projectNetwork() *cobra.Command {
	var given api.Network
	command := a.settingCommand("network", "Show or change what a project's sandboxes and jobs may reach", "  sublet project network ci --allow-hosts 'github.com,*.npmjs.org'",
		func(ctx context.Context, s *session, c settingChange) error {
			request := api.UpdateNetworkRequest{InProject: s.project}
			setIf(c.clear || c.changed("allow-hosts"), &request.AllowHosts, append([]string{}, given.AllowHosts...))
			setIf(c.clear || c.changed("public-ports"), &request.PublicPorts, &given.PublicPorts)
			_, err := s.UpdateNetwork(ctx, request)
			return err
		})
	command.Flags().StringSliceVar(&given.AllowHosts, "allow-hosts", nil, "the `hosts`: names, *.names, addresses or ranges, each with an optional :port, or * for all public ones; it replaces the list")
	command.Flags().BoolVar(&given.PublicPorts, "public-ports", false, "let the URLs of a sandbox's ports work with no token")
	return command
}
