package api

import "time"

// MaxNamed is the most paths that one list of a result names.
const MaxNamed = 1000

// UnnamedDraftPrefix starts the name that the CLI makes up for a draft that the user has not named.
const UnnamedDraftPrefix = "dir-"

// A Draft is a workspace that started as a private copy of a folder of the host, with what has changed in it.
type Draft struct {
	Workspace
	Unapplied
	Problem string `json:"problem,omitempty" jsonschema:"Why its changes cannot be counted."`
}

// Unapplied counts the work that only a draft has.
type Unapplied struct {
	Files        int `json:"files" jsonschema:"Files that were added, changed or deleted, and that git does not ignore."`
	IgnoredFiles int `json:"ignored_files" jsonschema:"Those that git ignores."`
	Refs         int `json:"refs" jsonschema:"Branches, tags and stashes that are new or have moved."`
}

// ListDraftsRequest finds drafts.
type ListDraftsRequest struct {
	InProject
	Path     string `json:"path,omitempty" max:"4096" jsonschema:"Only the drafts of this folder of the host, or else of the nearest one above it that has any. Default: all."`
	NoCounts bool   `json:"no_counts,omitempty" default:"false" jsonschema:"Do not count their changes, which is quicker."`
}

// InDraft addresses a draft, or some of its paths.
type InDraft struct {
	InWorkspace
	Paths []string `json:"paths,omitempty" max:"10000" entry:"4096" jsonschema:"Only these files and folders, relative to the draft's top, and no commits. Default: all."`
}

// DiffDraftRequest asks what has changed in a draft.
type DiffDraftRequest struct {
	InDraft
	Stat    bool `json:"stat,omitempty" default:"false" jsonschema:"Give only the changed lines of each file as a number."`
	Commits bool `json:"commits,omitempty" default:"false" jsonschema:"Give the patch of each new commit, in place of the one patch of the files."`
	Binary  bool `json:"binary,omitempty" default:"false" jsonschema:"Include binary files of up to 32 MiB, in the form that git apply reads, unless a secret has been used on the folder."`
}

// DiffRequest asks what has changed in the /work of a sandbox.
type DiffRequest struct {
	InSandbox
	SnapshotID string `json:"snapshot_id,omitempty" max:"128" brief:"Compare with this snapshot." jsonschema:"Compare with this snapshot, by its id or its name. Default: with the user's folder, as the draft last had it."`
	Path       string `json:"path,omitempty" max:"4096" brief:"Only this file or folder." jsonschema:"Only this file or folder. Default: all."`
	Stat       bool   `json:"stat,omitempty" default:"false" brief:"Only count changed lines." jsonschema:"Only count each file's changed lines."`
	Bounded
}

// A Diff is a patch in git's format.
type Diff struct {
	Diff string `json:"diff" jsonschema:"The new commits, then a patch in git's format. Empty if nothing has changed."`
	More bool   `json:"more,omitempty" jsonschema:"Whether it was cut. Pass stat, a path or a larger max_bytes."`
}

// GitUser says how the user's own git finds its settings and signs commits.
type GitUser struct {
	GitEnv map[string]string `json:"git_env,omitempty" max:"32" entry:"8192" jsonschema:"Variables for git, which runs as the folder's owner: HOME, SSH_AUTH_SOCK and others by which it finds settings and keys. Default: the owner's home."`
}

// GitVariables are the names that GitEnv may have.
var GitVariables = []string{
	"HOME", "PATH", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR",
	"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM",
	"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
	"SSH_AUTH_SOCK", "GNUPGHOME", "GPG_TTY", "TERM", "DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS",
}

// ApplyRequest merges a draft into its folder.
type ApplyRequest struct {
	InDraft
	Branch  string `json:"branch,omitempty" max:"255" jsonschema:"Change no file, and make this new branch in the folder's repository, with the uncommitted changes as its last commit. Default: merge."`
	Ignored bool   `json:"ignored,omitempty" default:"false" jsonschema:"Apply the files that git ignores too."`
	GitUser
}

// Merged says which files a merge has changed.
type Merged struct {
	Count int      `json:"count" jsonschema:"How many files were added, changed or deleted."`
	Files []string `json:"files,omitempty" jsonschema:"The first 1,000 of them."`
}

// Applied is the result of an apply.
type Applied struct {
	Merged
	Commits      int        `json:"commits" jsonschema:"How many commits a branch has gained."`
	Refs         []string   `json:"refs,omitempty" jsonschema:"The other refs that were made or moved."`
	Repositories []string   `json:"repositories,omitempty" jsonschema:"The folders that have become repositories."`
	HeldBack     []HeldBack `json:"held_back,omitempty" jsonschema:"The first 1,000 changes that stay in the draft."`
	Conflicts    []string   `json:"conflicts,omitempty" jsonschema:"The first 1,000 files that cannot be merged. If there are any, nothing has changed."`
	Removed      bool       `json:"removed,omitempty" jsonschema:"Whether the draft was temporary, had nothing left, and is gone."`
}

// HeldBack is a change that an apply leaves in the draft.
type HeldBack struct {
	Path   string     `json:"path" jsonschema:"The file or folder."`
	Reason HoldReason `json:"reason" jsonschema:"runs_unasked, repository, worktree or saved, which are applied when they are named; inner, which only an apply with no branch takes; or hidden, history or damaged, which none does."`
}

// A HoldReason says why a change is held back.
type HoldReason string

// The reasons.
const (
	HoldRunsUnasked HoldReason = "runs_unasked"
	HoldRepository  HoldReason = "repository"
	HoldWorktree    HoldReason = "worktree"
	HoldSaved       HoldReason = "saved"
	HoldInner       HoldReason = "inner"
	HoldHidden      HoldReason = "hidden"
	HoldHistory     HoldReason = "history"
	HoldDamaged     HoldReason = "damaged"
)

// SyncRequest merges a folder's changes into its draft.
type SyncRequest struct {
	InWorkspace
	IfClean bool `json:"if_clean,omitempty" default:"false" jsonschema:"Bring in nothing if any file conflicts."`
}

// Synced is the result of merging a folder's changes into its draft.
type Synced struct {
	Merged
	Saved     []string `json:"saved,omitempty" jsonschema:"Where the draft's versions are, of the files in which the folder won a conflict."`
	Conflicts []string `json:"conflicts,omitempty" jsonschema:"With if_clean, the first 1,000 files that cannot be merged. If there are any, nothing has come in."`
}

// UndoRequest takes back the last apply to a folder.
type UndoRequest struct {
	InProject
	Path string `json:"path" arg:"required" max:"4096" jsonschema:"The absolute path of the folder, or of one in it."`
	GitUser
}

// Undone is the result of an undo.
type Undone struct {
	Merged
	Commits   int       `json:"commits" jsonschema:"How many commits were taken off a branch."`
	Deleted   []string  `json:"deleted_refs,omitempty" jsonschema:"The refs that the apply had made."`
	Path      string    `json:"path" jsonschema:"The folder."`
	AppliedAt time.Time `json:"applied_at" jsonschema:"When the apply was made."`
	Draft     string    `json:"draft" jsonschema:"The draft that has the changes now."`
}
