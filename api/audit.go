package api

import "time"

// A Kind says what an [Event] is about. Its family is the part before the dot.
type Kind string

// The kinds of events.
const (
	KindSandboxCreate    Kind = "sandbox.create"
	KindSandboxExtend    Kind = "sandbox.extend"
	KindSandboxPause     Kind = "sandbox.pause"
	KindSandboxResume    Kind = "sandbox.resume"
	KindSandboxRollback  Kind = "sandbox.rollback"
	KindSandboxTerminate Kind = "sandbox.terminate"
	KindSandboxEnd       Kind = "sandbox.end"
	KindCommandStart     Kind = "command.start"
	KindCommandStdin     Kind = "command.stdin"
	KindCommandTerminal  Kind = "command.terminal"
	KindCommandKill      Kind = "command.kill"
	KindCommandEnd       Kind = "command.end"
	KindFileRead         Kind = "file.read"
	KindFileWrite        Kind = "file.write"
	KindWorkspaceCreate  Kind = "workspace.create"
	KindWorkspaceDelete  Kind = "workspace.delete"
	KindDraftApply       Kind = "draft.apply"
	KindDraftSync        Kind = "draft.sync"
	KindDraftDiscard     Kind = "draft.discard"
	KindDraftUndo        Kind = "draft.undo"
	KindSnapshotCreate   Kind = "snapshot.create"
	KindSnapshotDelete   Kind = "snapshot.delete"
	KindImagePull        Kind = "image.pull"
	KindImageImport      Kind = "image.import"
	KindImageBuild       Kind = "image.build"
	KindImageTag         Kind = "image.tag"
	KindImageExport      Kind = "image.export"
	KindBuildContextPut  Kind = "build.context"
	KindBuildCacheClear  Kind = "build.clear"
	KindImageDelete      Kind = "image.delete"
	KindSecretUse        Kind = "secret.use"
	KindSecretSet        Kind = "secret.set"
	KindSecretDelete     Kind = "secret.delete"
	KindSecretSign       Kind = "secret.sign"
	KindNetworkSet       Kind = "network.set"
	KindNetworkConnect   Kind = "network.connect"
	KindNetworkClose     Kind = "network.close"
	KindNetworkBlock     Kind = "network.block"
	KindPortLink         Kind = "port.link"
	KindPortForward      Kind = "port.forward"
	KindSSHAccess        Kind = "ssh.access"
	KindSSHConnect       Kind = "ssh.connect"
	KindSessionLink      Kind = "session.link"
	KindSessionStart     Kind = "session.start"
	KindSessionEnd       Kind = "session.end"
	KindOAuthApprove     Kind = "oauth.approve"
	KindOAuthDeny        Kind = "oauth.deny"
	KindOAuthConnect     Kind = "oauth.connect"
	KindOAuthRefresh     Kind = "oauth.refresh"
	KindOAuthRevoke      Kind = "oauth.revoke"
	KindRefusal          Kind = "refusal"
	KindAdminProject     Kind = "admin.project"
	KindAdminToken       Kind = "admin.token"
	KindAdminGrant       Kind = "admin.grant"
	KindAdminSecret      Kind = "admin.secret"
	KindAdminServer      Kind = "admin.server"
)

// The outcomes of an event that are neither a [Code], a [Reason] nor an [EndReason].
const (
	OutcomeOK      = "ok"
	OutcomeStarted = "started"
)

// An Event is one entry of the audit trail.
type Event struct {
	EventID   string    `json:"event_id" jsonschema:"Its id. Ids sort in order of time."`
	Time      time.Time `json:"time" jsonschema:"When it was recorded."`
	Kind      Kind      `json:"kind" jsonschema:"What it is about, such as command.start, file.write, secret.use, refusal or admin.grant."`
	Outcome   string    `json:"outcome" jsonschema:"ok, started, the code of a refusal, or the reason for which a command or a sandbox ended."`
	ProjectID string    `json:"project_id,omitempty" jsonschema:"The project. Absent for an event of the server as a whole."`
	TokenID   string    `json:"token_id,omitempty" jsonschema:"The token that called, or that started what has ended."`
	Operation string    `json:"operation,omitempty" jsonschema:"The operation that was called."`
	RequestID string    `json:"request_id,omitempty" jsonschema:"The request, as its reply's Sublet-Request-Id header and the server's log name it."`
	SandboxID string    `json:"sandbox_id,omitempty" jsonschema:"The sandbox."`
	ProcessID string    `json:"process_id,omitempty" jsonschema:"The process."`
	JobID     string    `json:"job_id,omitempty" jsonschema:"The job."`
	SessionID string    `json:"session_id,omitempty" jsonschema:"The session of the dashboard."`

	Command   string            `json:"command,omitempty" jsonschema:"The command, cut to 64 KiB at its start and to 4 KiB at its end."`
	Secret    string            `json:"secret,omitempty" jsonschema:"The name of the secret that was used."`
	Arguments map[string]string `json:"arguments,omitempty" jsonschema:"The call's other arguments, but of content only its size, and of env only the names."`
	Message   string            `json:"message,omitempty" jsonschema:"What a refusal said, or a warning."`

	Host          string `json:"host,omitempty" jsonschema:"The destination that a sandbox asked for: a name or an address, and its port if that is known."`
	Address       string `json:"address,omitempty" jsonschema:"The address that was dialled for it."`
	SentBytes     *int64 `json:"sent_bytes,omitempty" jsonschema:"Bytes that the sandbox sent on a connection that has closed."`
	ReceivedBytes *int64 `json:"received_bytes,omitempty" jsonschema:"Bytes that it received."`

	ExitCode     *int   `json:"exit_code,omitempty" jsonschema:"The exit code of a command that exited by itself."`
	Signal       string `json:"signal,omitempty" jsonschema:"The signal that ended a command."`
	LimitReached Limit  `json:"limit_reached,omitempty" jsonschema:"A limit that a command's sandbox reached while it ran."`
	OutputBytes  int64  `json:"output_bytes,omitempty" jsonschema:"Bytes that a command had printed at its end."`
	Output       string `json:"output,omitempty" jsonschema:"What a command printed, if with_output asked for it."`
}

// An EventFilter selects events.
type EventFilter struct {
	Since     time.Time `json:"since,omitzero" max:"64" jsonschema:"Only events from this time on, in RFC 3339. Default: from the oldest."`
	Until     time.Time `json:"until,omitzero" max:"64" jsonschema:"Only events before this time, in RFC 3339. Default: up to the newest."`
	Kind      Kind      `json:"kind,omitempty" enum:"sandbox,sandbox.create,sandbox.extend,sandbox.pause,sandbox.resume,sandbox.rollback,sandbox.terminate,sandbox.end,command,command.start,command.stdin,command.terminal,command.kill,command.end,file,file.read,file.write,workspace,workspace.create,workspace.delete,snapshot,snapshot.create,snapshot.delete,image,image.pull,image.import,image.build,image.tag,image.export,image.delete,build,build.context,build.clear,secret,secret.use,secret.set,secret.delete,secret.sign,network,network.set,network.connect,network.close,network.block,port,port.link,port.forward,ssh,ssh.access,ssh.connect,session,session.link,session.start,session.end,oauth,oauth.approve,oauth.deny,oauth.connect,oauth.refresh,oauth.revoke,refusal,admin,admin.project,admin.token,admin.grant,admin.secret,admin.server" jsonschema:"Only this kind, or this family of kinds. Default: all."`
	TokenID   string    `json:"token_id,omitempty" max:"64" jsonschema:"Only this token's. Default: any."`
	SandboxID string    `json:"sandbox_id,omitempty" max:"64" jsonschema:"Only this sandbox's. Default: any."`
	JobID     string    `json:"job_id,omitempty" max:"64" jsonschema:"Only this job's. Default: any."`
}

// ListEventsRequest lists a project's events.
type ListEventsRequest struct {
	InProject
	EventFilter
	Page
}

// ExportEventsRequest reads events in order of time, as JSON Lines.
type ExportEventsRequest struct {
	ProjectID string `json:"project_id,omitempty" max:"64" jsonschema:"Only this project's. Default: those of every project and of the server."`
	EventFilter
	After      string `json:"after,omitempty" max:"64" jsonschema:"Only events after the one with this event_id, to resume an export. Default: from the oldest."`
	Last       int    `json:"last,omitempty" min:"1" max:"100000" jsonschema:"Start this many events before the newest that matches. Default: all."`
	Follow     bool   `json:"follow,omitempty" default:"false" jsonschema:"Keep sending events as they happen."`
	WithOutput bool   `json:"with_output,omitempty" default:"false" jsonschema:"Add a command's output to the event of its end, or to that of its start while it runs."`
	Bounded
}
