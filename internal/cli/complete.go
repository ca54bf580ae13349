package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// completionTimeout bounds the wait at a press of Tab.
const completionTimeout = 2 * time.Second

// A lister returns the newest names of one kind, each with a tab and a description. It gets the arguments so far.
type lister func(ctx context.Context, s *session, args []string) []cobra.Completion

// listers go by the placeholders in commands' usage lines.
var listers = map[string]lister{
	"SANDBOX": func(ctx context.Context, s *session, _ []string) []cobra.Completion {
		live, _ := s.ListSandboxes(ctx, api.ListSandboxesRequest{})
		return described(live, func(b api.Sandbox) (string, string) {
			return cmp.Or(b.Name, b.SandboxID), string(b.State) + ", from " + ago(b.CreatedAt)
		})
	},
	"PROCESS": func(ctx context.Context, s *session, args []string) []cobra.Completion {
		if len(args) == 0 {
			return nil
		}
		all, _ := s.ListProcesses(ctx, api.ListProcessesRequest{InSandbox: api.InSandbox{SandboxID: args[0]}})
		return described(all, func(p api.Process) (string, string) {
			return p.ProcessID, outcomeCell(p.Outcome, "running") + ", from " + ago(p.StartedAt)
		})
	},
	"JOB": func(ctx context.Context, s *session, _ []string) []cobra.Completion {
		all, _ := s.ListJobs(ctx, api.ListJobsRequest{InProject: s.project})
		return described(all, func(j api.JobSummary) (string, string) {
			return j.JobID, string(j.Status) + ", from " + ago(j.CreatedAt)
		})
	},
	"WORKSPACE": func(ctx context.Context, s *session, _ []string) []cobra.Completion {
		all, _ := s.ListWorkspaces(ctx, api.ListInProjectRequest{InProject: s.project})
		return described(all, func(w api.Workspace) (string, string) { return w.Name, "from " + ago(w.CreatedAt) })
	},
	"DRAFT": func(ctx context.Context, s *session, _ []string) []cobra.Completion {
		all, _ := s.ListDrafts(ctx, api.ListDraftsRequest{InProject: s.project, NoCounts: true})
		return described(all, func(d api.Draft) (string, string) { return d.Name, "from " + ago(d.CreatedAt) })
	},
	"SNAPSHOT": func(ctx context.Context, s *session, _ []string) []cobra.Completion {
		all, _ := s.ListSnapshots(ctx, api.ListSnapshotsRequest{InProject: s.project})
		return described(all, func(n api.Snapshot) (string, string) { return cmp.Or(n.Name, n.SnapshotID), "from " + ago(n.CreatedAt) })
	},
}

// flagPlaceholders say what the flags of these names take.
var flagPlaceholders = map[string]string{"sandbox": "SANDBOX", "attach": "PROCESS", "job": "JOB", "workspace": "WORKSPACE", "snapshot": "SNAPSHOT", "draft": "DRAFT"}

// described offers nothing that a shell could act on, since agents choose names. So it shows no commands or labels either.
func described[T any](list api.List[T], describe func(T) (name, description string)) (completions []cobra.Completion) {
	plain := regexp.MustCompile(`^\w[\w.-]*\t[\w ,()]*$`)
	for _, entry := range list.Data {
		if completion := cobra.CompletionWithDesc(describe(entry)); plain.MatchString(completion) {
			completions = append(completions, completion)
		}
	}
	return completions
}

// addCompletions lets a command and those below it complete what their usage lines and flags name.
func (a *app) addCompletions(command *cobra.Command) {
	for _, below := range command.Commands() {
		a.addCompletions(below)
	}
	for name, placeholder := range flagPlaceholders {
		if command.Flags().Lookup(name) != nil {
			_ = command.RegisterFlagCompletionFunc(name, a.completer(listers[placeholder])) // it exists, and has none yet
		}
	}
	if command.HasSubCommands() {
		return
	}
	command.ValidArgsFunction = func(command *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		switch placeholder := placeholderAt(command.Use, len(args)); {
		case listers[placeholder] != nil:
			return a.completer(listers[placeholder])(command, args, prefix)
		case placeholder == "SOURCE" || placeholder == "DESTINATION":
			return a.completePlace(command, prefix)
		case placeholder == "FILE" || placeholder == "DIR":
			return nil, cobra.ShellCompDirectiveDefault
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

// placeholderAt returns the word of a usage line that stands for an argument.
func placeholderAt(use string, index int) string {
	for i, word := range strings.Fields(use)[1:] {
		if i == index || strings.Contains(word, "...") {
			return strings.Trim(word, "[]{}.")
		}
	}
	return ""
}

// completePlace completes one side of a copy: NAME: once the start of one is typed, and otherwise a local path.
func (a *app) completePlace(command *cobra.Command, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if local, _ := filepath.Glob(prefix + "*"); prefix == "" || len(local) > 0 || strings.ContainsAny(prefix, "/:") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	names, directive := a.completer(listers[strings.ToUpper(command.Parent().Name())])(command, nil, prefix)
	for i := range names {
		names[i] = strings.Replace(names[i], "\t", ":\t", 1)
	}
	return names, directive | cobra.ShellCompDirectiveNoSpace
}

func (a *app) completer(list lister) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) (completions []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		if s := a.connectIfRunning(ctx); s != nil && list != nil {
			completions = slices.DeleteFunc(list(ctx, s, args), func(completion cobra.Completion) bool {
				name, _, _ := strings.Cut(completion, "\t")
				return !strings.HasPrefix(name, prefix) || slices.Contains(args, name)
			})
		}
		return completions, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

// connectIfRunning starts no server, issues no token and waits for nothing. Where that is not enough, it returns nil.
func (a *app) connectIfRunning(ctx context.Context) *session {
	url, token := os.Getenv("SUBLET_URL"), givenToken()
	if folder, err := a.folder(); err == nil && !isRemote() {
		if url, _, _ = folder.Server(); token == "" {
			token, _ = folder.Token(filepath.Base(cmp.Or(a.project, defaultProject)))
		}
	}
	c, err := client.New(url, token)
	if err != nil {
		return nil
	}
	c.Retry = client.Retry{}
	identity, err := c.Identity(ctx)
	if err != nil || identity.Admin {
		return nil
	}
	return &session{Client: c, project: api.InProject{ProjectID: identity.ProjectID}}
}
