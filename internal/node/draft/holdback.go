package draft

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/gitsafe"
	"github.com/sublet-sh/sublet/internal/node/disk"
)

// runUnasked are the files and folders whose commands a program runs as soon as the user opens or enters a folder.
var runUnasked = []string{
	// Editors.
	".vscode", ".idea", ".run", ".zed", ".fleet", ".helix", ".devcontainer", ".devcontainer.json", ".vim",
	".dir-locals.el", ".dir-locals-2.el", ".exrc", ".vimrc", ".lvimrc", ".nvimrc", ".nvim.lua", ".lazy.lua",
	// Agents.
	".claude", ".cursor", ".codex", ".gemini", ".windsurf", ".kiro", ".roo", ".continue", ".amazonq", ".opencode",
	".mcp.json", "opencode.json", "opencode.jsonc", ".aider.conf.yml",
	// Shells and debuggers.
	".envrc", ".direnv", ".autoenv", ".rvmrc", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml",
	".mise",
	".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".profile", ".zshrc", ".zshenv", ".zprofile", ".zlogin",
	".gdbinit", ".lldbinit",
	// Git, and the programs that its hooks call.
	".gitconfig", ".lfsconfig", ".husky", ".githooks", ".pre-commit-config.yaml", ".pre-commit-config.yml",
	"lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml", "lefthook-local.yml", ".lefthook",
	// A change of this one would show a later draft what is hidden.
	ignoreFile,
}

var isRunUnasked = func() pathSet {
	set := pathSet{}
	for _, name := range runUnasked {
		set[name] = true
	}
	return set
}()

var (
	// keysOfPaths are the settings of git whose value is a file that it runs or reads settings from, or a folder of
	// such.
	keysOfPaths = anyOf(`core\.(hookspath|fsmonitor)`, `include\.path`, `includeif\..*\.path`, `init\.templatedir`)
	// keysOfCommands are those whose value is a command that git runs by itself, and that can name a script.
	keysOfCommands = anyOf(`filter\..+\.(clean|smudge|process)`, `diff\.(external|.+\.(command|textconv))`,
		`merge\..+\.driver`, `core\.(sshcommand|pager|editor|askpass)`, `credential\.(.+\.)?helper`,
		`gpg\.(.+\.)?program`, `hook\..+\.command`)
)

// A guard decides which of a draft's changes stay there.
type guard struct {
	*session
	// named has the user's arguments, which let through what is held back at or above them.
	named []string
	// programs has, folded, the paths that the host's settings and links lead to. onTheWay has the folders above them.
	programs, onTheWay pathSet
	learnt             pathSet
	// folders has the reasons for folders that are held back as a whole.
	folders map[string]api.HoldReason
	held    map[string]api.HoldReason
}

func foldPath(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		parts[i] = gitsafe.Fold(part)
	}
	return strings.Join(parts, "/")
}

// newGuard reads the settings of the repositories in and around the folder.
func (s *session) newGuard(host *view, named []string) (*guard, error) {
	g := &guard{
		session: s, named: named, programs: pathSet{}, onTheWay: pathSet{}, learnt: pathSet{},
		folders: map[string]api.HoldReason{}, held: map[string]api.HoldReason{},
	}
	for _, top := range append([]string{"."}, host.checkouts...) {
		if err := g.learn(top); err != nil {
			return nil, err
		}
	}
	// The settings of an editor may be links to files among the sources.
	for name, now := range host.files {
		if now.Kind == link && g.rootOf(name, true) != "" {
			g.addProgram(filepath.Join(s.Folder, name))
		}
	}
	for _, name := range runUnasked {
		if now, _ := s.host.status(name); now.Kind == link {
			g.addProgram(filepath.Join(s.Folder, name))
		}
	}
	return g, nil
}

// learn adds what the repository in a folder would run, if there is one.
func (g *guard) learn(top string) error {
	if g.learnt[top] {
		return nil
	}
	g.learnt[top] = true
	r, err := g.source.repositoryAt(g.ctx, top)
	if r != nil {
		g.addProgram(r.gitDir)
		g.addProgram(r.commonDir + "/config")
		g.addHooks(r.commonDir + "/hooks")
		g.addPrograms(r, r.variable("GIT_WORK_TREE"))
	}
	return err
}

// addPrograms adds the files that some settings name.
func (g *guard) addPrograms(r *hostRepository, workTree string) {
	for _, s := range r.settings {
		switch {
		case s.value == "":
		case strings.HasPrefix(s.key, "include") && keysOfPaths.MatchString(s.key):
			// It is relative to the file that includes it, which may be an included one.
			g.addProgram(r.expand(r.commonDir, s.value))
			g.addProgram(r.expand(workTree, s.value))
		case keysOfPaths.MatchString(s.key):
			g.addHooks(r.expand(workTree, s.value))
		case keysOfCommands.MatchString(s.key):
			for word := range strings.FieldsSeq(strings.NewReplacer(`"`, "", "'", "", "!", "").Replace(s.value)) {
				if info, err := os.Stat(r.expand(workTree, word)); err == nil && !info.IsDir() {
					g.addProgram(r.expand(workTree, word))
				}
			}
		}
	}
}

// addHooks adds a folder of hooks, and the files that they are links to.
func (g *guard) addHooks(folder string) {
	g.addProgram(folder)
	hooks, _ := os.ReadDir(folder) // it need not exist yet
	for _, hook := range hooks {
		if hook.Type() == os.ModeSymlink {
			g.addProgram(filepath.Join(folder, hook.Name()))
		}
	}
}

// addProgram adds an absolute path, which need not exist, and each form that it takes as its links are followed.
func (g *guard) addProgram(name string) {
	for range maxLinks {
		switch {
		case name == g.Folder:
			g.programs["."] = true
		case disk.Within(name, g.Folder):
			inside := foldPath(strings.TrimPrefix(name, g.Folder+"/"))
			g.programs[inside] = true
			g.onTheWay.addWithFolders(inside)
		}
		at, next := firstLink(name)
		if at == "" {
			return
		}
		name = next
	}
}

// hookName matches the hooks that git knows, for when core.hooksPath is the folder itself.
var hookName = regexp.MustCompile(`^((pre|post)-[a-z-]+|(prepare-)?commit-msg|applypatch-msg|update|proc-receive|` +
	`reference-transaction|push-to-checkout|sendemail-validate|fsmonitor-watchman|p4-[a-z-]+)$`)

// rootOf returns the outermost path, at or above this one, that a program runs or reads unasked, or else "".
func (g *guard) rootOf(name string, isFolder bool) string {
	folded := strings.Split(foldPath(name), "/")
	for i, part := range folded {
		way := strings.Join(folded[:i+1], "/")
		isSetting := (isRunUnasked[part] || strings.HasSuffix(part, ".code-workspace")) && !isInPackages(way)
		if isSetting || g.programs[way] || i == 0 && g.programs["."] && hookName.MatchString(part) {
			return strings.Join(strings.Split(name, "/")[:i+1], "/")
		}
	}
	// A link on the way to a program would lead to another.
	if !isFolder && g.onTheWay[strings.Join(folded, "/")] {
		return name
	}
	return ""
}

// watches reports whether a path is listed even if git ignores it, so that the user hears that it is held back.
func (g *guard) watches(name string) bool {
	return isEditorSetting(name) || isSaved(name) || g.onTheWay[name] || g.programs.covers(name)
}

// isEditorSetting is a quick test for the usual places of what is run unasked.
func isEditorSetting(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	return isRunUnasked[top] && top != ".direnv" || isRunUnasked[path.Base(name)] && !isInPackages(name)
}

// isNamed reports whether the user has named a path that is held back, or the root that it is held back with.
func (g *guard) isNamed(name, root string) bool {
	return slices.ContainsFunc(g.named, func(argument string) bool {
		return within(argument, root) && (within(name, argument) || within(argument, name))
	})
}

// reasonFor returns why a change stays in the draft, or "".
func (g *guard) reasonFor(name string, step change) (api.HoldReason, error) {
	if hidden, err := g.isHiddenOnHost(name, step); hidden || err != nil {
		return api.HoldHidden, err
	}
	for above := range upwards(path.Dir(name)) {
		// No listing has the repositories in ignored folders.
		if err := g.learn(above); err != nil {
			return "", err
		}
	}
	for above := range upwards(name) {
		reason := g.folders[above]
		if isSaved(above) {
			reason = api.HoldSaved
		}
		if reason == api.HoldDamaged || reason != "" && !g.isNamed(name, above) {
			return reason, nil
		}
	}
	if root := g.rootOf(name, !step.isFile()); root != "" && !g.isNamed(name, root) {
		return api.HoldRunsUnasked, nil
	}
	return "", nil
}

// isHiddenOnHost lets a sandbox add a file such as .env where the folder has none.
func (g *guard) isHiddenOnHost(name string, step change) (bool, error) {
	for above := range upwards(name) {
		if _, found := slices.BinarySearch(g.Hidden, above); found && g.host.has(above) {
			return true, nil
		}
		// A file in the draft may stand where the host has a folder.
		if named, usual := g.source.hiding.match(above, false); !named && !usual && !g.source.inUsualFolder(above) {
			if named, usual = g.source.hiding.match(above, true); !named && !usual {
				continue
			}
		}
		now, err := g.host.status(above)
		if err != nil {
			return false, err
		}
		if now.Kind == absent || now.Kind == folder && above == name && step.Old.Kind == folder {
			continue
		}
		if hidden, err := g.source.hides(g.ctx, above, now.Kind == folder); hidden || err != nil {
			return hidden, err
		}
	}
	return false, nil
}

// allows is for a path to which a merge would follow a rename.
func (g *guard) allows(name string) bool {
	reason, err := g.reasonFor(name, change{New: entry{Kind: file}})
	return err == nil && reason == ""
}

// filter returns the changes that may be applied, and notes the others.
func (g *guard) filter(all changes) (changes, error) {
	passed := make(changes, len(all))
	for name, step := range all {
		reason, err := g.reasonFor(name, step)
		switch {
		case err != nil:
			return nil, err
		case reason == "":
			passed[name] = step
		case step.isFile():
			g.held[name] = reason
		}
	}
	return passed, nil
}

// report names a repository or a worktree once, and other files one by one.
func (g *guard) report() (all []api.HeldBack) {
	byPath := map[string]api.HoldReason{}
	for name, reason := range g.held {
		for above := range upwards(name) {
			if g.folders[above] == reason {
				name = above
			}
		}
		byPath[name] = reason
	}
	for _, name := range firstNamed(sorted(byPath)) {
		all = append(all, api.HeldBack{Path: name, Reason: byPath[name]})
	}
	return all
}
