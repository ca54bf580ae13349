// Package guestapi is the protocol between the server and a sandbox's guest.
//
// The guest listens on a Unix socket, and each call has a connection to itself:
// one [Request], then one or more [Reply] frames. So calls need no ids, a slow
// one delays no other, and hanging up is the only way to cancel. After the last
// reply, the connection can serve another call. File content travels as a body
// of frames, whose last is empty.
//
// A guest can outlive the server that started it and meet a newer one. So requests
// and fields are only ever added, each time with a new [Version].
package guestapi

import (
	"maps"
	"os"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// What the server and the guest agree on before they talk.
const (
	// GuestPath is where the guest's binary lies in a sandbox.
	GuestPath = OwnFolder + "/guest"
	// OwnFolder holds Sublet's own files, which no command can change.
	OwnFolder = "/.sublet"
	// SudoPath is a link to the guest's binary, which under that name is sudo.
	SudoPath = OwnFolder + "/bin/sudo"
	// SFTPPath is a program that serves SFTP on its stdin and stdout.
	SFTPPath = OwnFolder + "/sftp"
	// AuthorityPath holds the certificate of the relay's authority, and BundlePath that and the usual ones.
	AuthorityPath = OwnFolder + "/ca.pem"
	BundlePath    = OwnFolder + "/ca-bundle.pem"
	// ListenerFD is the descriptor of the socket that the guest listens on.
	ListenerFD = 3

	UserName = "user"
	UserID   = 1000
	UserHome = "/home/user"
	WorkDir  = "/work"

	// NoSuchUser and DiskFull start the messages of refusals that another protocol has codes for.
	NoSuchUser = "user is not an account in this sandbox"
	DiskFull   = "the disk is full"

	// MaxListed bounds the entries of a listing.
	MaxListed = 100_000

	// KillGrace is how long a command has between TERM and KILL.
	KillGrace = 2 * time.Second
	// InterruptGrace is how long a cell has to stop before its interpreter is ended.
	InterruptGrace = 5 * time.Second
	// StdinTimeout is how long a write waits for a command to read.
	StdinTimeout = time.Second
)

// A Request opens a call. Exactly one field is set.
type Request struct {
	// Attach is answered with Version. The connection then stays open and
	// silent, and its end tells each side that the other is gone.
	Attach *Attach `json:"attach,omitempty"`
	WarmUp *WarmUp `json:"warm_up,omitempty"`
	Lease  *Lease  `json:"lease,omitempty"`
	// Memory is answered with Memory, if the guest enforces that limit. It needs version 2.
	Memory bool `json:"memory,omitempty"`
	// Activity is answered with Activity, also while the sandbox is paused. It needs version 3.
	Activity bool `json:"activity,omitempty"`
	// WithPorts goes with Activity, and fills in [Activity.Listens], which takes the kernel several milliseconds.
	WithPorts bool `json:"with_ports,omitempty"`
	// Shutdown ends every command, and is answered when their logs are complete.
	// If a change to files must be undone first, which can take long, a reply with Undoing comes before that.
	Shutdown bool `json:"shutdown,omitempty"`
	// CloseIfUnused makes a guest that has run no command refuse all, and print [Unused].
	CloseIfUnused bool `json:"close_if_unused,omitempty"`
	// Halt kills every process for having passed a limit. The sandbox lives on.
	Halt api.Limit `json:"halt,omitempty"`
	// KillAll is Halt for no limit. It is answered with Count, the commands, when they are gone.
	KillAll bool `json:"kill_all,omitempty"`
	// Hold stops every process. After one reply, they stay stopped until the connection ends.
	Hold bool `json:"hold,omitempty"`
	// Suspend is Hold for a sandbox whose memory is to be saved. Its logs and its lease stand still too. The reply has
	// Memory, in Names the commands whose logs are open, and in Secrets those that processes hold. In a sandbox that is
	// restored from then, that lasts until Resume, and it is paused. These three need version 6, and [OwnKernel].
	Suspend bool    `json:"suspend,omitempty"`
	Rebind  *Rebind `json:"rebind,omitempty"`
	Resume  *Resume `json:"resume,omitempty"`
	// NoSetID is a further seccomp filter for commands, which keeps them from making
	// set-id files. The guest then makes none either.
	NoSetID []byte `json:"no_set_id,omitempty"`

	// Start has the guest get ready. It runs the command only on a second frame,
	// which comes with the log's descriptor once the command is on record. It
	// answers when the command runs, then whenever its log has grown, and last with Ending.
	Start *Start `json:"start,omitempty"`
	// Watch names a command whose replies, as for Start, a new server wants.
	Watch string `json:"watch,omitempty"`
	// Pace names a command whose output a reader must not lose. Cursors follow,
	// and until the connection ends, the command is held back to stay near the latest.
	Pace string `json:"pace,omitempty"`
	// Pipes names the command of a [Session]. After one reply, the connection carries
	// its stdin one way, and the stdout of a transfer the other. It needs version 3.
	Pipes string `json:"pipes,omitempty"`
	// Tether is Pace for the command of a [Session], which is hung up when the connection ends. It needs version 3.
	Tether string `json:"tether,omitempty"`
	// Stdin is answered with Count, the bytes taken.
	Stdin  *Stdin  `json:"stdin,omitempty"`
	Kill   *Kill   `json:"kill,omitempty"`
	Resize *Resize `json:"resize,omitempty"`

	// Which is answered with Names: those of these programs that are on the PATH.
	Which []string `json:"which,omitempty"`

	// Read is answered with File, a body, and a last reply.
	Read *Read `json:"read,omitempty"`
	// Write is followed by a body, and answered with File.
	Write *Write `json:"write,omitempty"`
	// Edit is answered with File and Count, the replacements.
	Edit *Edit `json:"edit,omitempty"`
	// Pack is answered like Read, with a tar archive.
	Pack *Path `json:"pack,omitempty"`
	// PackLink is Pack for a link itself, and not for what it leads to.
	PackLink *Path `json:"pack_link,omitempty"`
	// Unpack is followed by a tar archive, and answered with Count, its entries,
	// and File, whose size is theirs.
	Unpack *Path `json:"unpack,omitempty"`

	// Stat, MakeFolder and Move are answered with File.
	// MakeFolder, Move and Remove are answered with a Count of 1 if they changed anything.
	Stat       *Path `json:"stat,omitempty"`
	MakeFolder *Path `json:"make_folder,omitempty"`
	Move       *Move `json:"move,omitempty"`
	Remove     *Path `json:"remove,omitempty"`
	// SetAccess is answered with File. It needs version 5.
	SetAccess *SetAccess `json:"set_access,omitempty"`
	// WithinWork is refused if a link on the path is absolute, or leads out of [WorkDir]. It needs version 5.
	WithinWork *Path `json:"within_work,omitempty"`
	// List is answered like Read, with a line of JSON for each entry.
	List *List `json:"list,omitempty"`
	// Notify is answered once the folder is watched, and then with each Change until the connection ends.
	// From version 5, each byte that follows asks for a reply without Change, after all the changes so far.
	Notify *Notify `json:"notify,omitempty"`

	// Defaults are variables that go beneath all of the sandbox's.
	Defaults map[string]string `json:"defaults,omitempty"`
	// Trust has later commands trust the relay's authority, beside their own. It needs version 5.
	Trust *Trust `json:"trust,omitempty"`
	// WorkDir is where commands and relative paths start from now on, in place of /work. It needs version 5.
	WorkDir string `json:"work_dir,omitempty"`
	// Keep gives a name to the Files of the request, which the guest holds for good.
	Keep string `json:"keep,omitempty"`
	// Fetch is answered with the Files of this name.
	Fetch string `json:"fetch,omitempty"`
	// Listen names a user, for whom the guest makes a Unix socket and keeps it
	// under its path. It is answered with Files, and the path in Names.
	Listen string `json:"listen,omitempty"`
	// Unlisten gives up the socket that has this path.
	Unlisten string `json:"unlisten,omitempty"`
	// Dial names a port. After one reply, the connection is joined to that port.
	Dial uint16 `json:"dial,omitempty"`

	// Files travel beside the frame, as descriptors.
	Files []*os.File `json:"-"`
}

// WantsFiles reports whether the reply comes with descriptors.
func (r *Request) WantsFiles() bool { return r.Fetch != "" || r.Listen != "" }

// Streams reports whether the guest may leave unread some of what follows the
// request, so that the connection ends with the call.
func (r *Request) Streams() bool {
	return r.Attach != nil || r.Hold || r.Suspend || r.Notify != nil || r.Pace != "" || r.Tether != "" ||
		r.Write != nil || r.Unpack != nil
}

// A Reply answers a [Request]. One with Error is the last.
type Reply struct {
	Error    *api.Error     `json:"error,omitempty"`
	Version  int            `json:"version,omitempty"`
	Ending   *outlog.Ending `json:"ending,omitempty"`
	File     api.FileInfo   `json:"file,omitzero"`
	Count    int            `json:"count,omitempty"`
	PID      int            `json:"pid,omitempty"`
	Change   *api.Change    `json:"change,omitempty"`
	Undoing  bool           `json:"undoing,omitempty"`
	Memory   *MemoryUse     `json:"memory,omitempty"`
	Activity *Activity      `json:"activity,omitempty"`
	Part     *Part          `json:"part,omitempty"`
	Names    []string       `json:"names,omitempty"`
	Secrets  []string       `json:"secrets,omitempty"`
	Files    []*os.File     `json:"-"`
}

// Attach introduces a server.
type Attach struct {
	// Env is the image's environment, which like Limits only the first server sends.
	Env    map[string]string `json:"env,omitempty"`
	Limits *Limits           `json:"limits,omitempty"`
	// User, if set, is whom commands run as by default. It needs version 5.
	User *Account `json:"user,omitempty"`
	// Sudo has the guest run commands as root for any process that asks.
	Sudo bool `json:"sudo,omitempty"`
}

// WarmUp has a spare do ahead of time what would slow its first command. It needs version 2.
type WarmUp struct {
	// Shell has it start the shell once, with nothing to run. The sandbox still counts as unused.
	Shell bool `json:"shell,omitempty"`
}

// ServerGrace is how long the guest leaves the end of a lease to an attached server,
// which may be about to renew it. A spare waits as long for its first server.
const ServerGrace = 5 * time.Second

// A Lease claims a spare or moves its deadline.
type Lease struct {
	Deadline time.Time `json:"deadline"`
	// Renews says that the deadline may have been put off, to the modification time of
	// the file that came with this lease or an earlier one. It needs version 2.
	Renews bool `json:"renews,omitempty"`
	// AfterWork, if set, is how long the lease lasts at least after its commands have printed, or kept a processor busy.
	AfterWork time.Duration `json:"after_work,omitempty"`
	// Paused freezes every process until a lease without it. Where there is no freezer, signals stop them.
	Paused bool `json:"paused,omitempty"`
	// ThenPause, if set, makes the deadline that of a pause which lasts this long.
	ThenPause time.Duration `json:"then_pause,omitempty"`
	// Env is added to the sandbox's environment. Only the guest keeps it.
	Env Env `json:"env,omitzero"`
}

// MaxLeftovers bounds [Activity.Leftovers].
const MaxLeftovers = 10

// An Activity is what goes on in a sandbox without any call.
type Activity struct {
	// WorkedAt is when commands last printed, or kept a processor busy.
	WorkedAt time.Time `json:"worked_at"`
	// Listens says that a program has a TCP port open.
	Listens bool `json:"listens,omitempty"`
	// Leftovers names the programs that commands have left running in the background.
	Leftovers []string `json:"leftovers,omitempty"`
}

// Env is a set of variables.
type Env struct {
	Plain   map[string]string `json:"plain,omitempty"`
	Secrets []Secret          `json:"secrets,omitempty"`
}

// A Secret is the value of some variables, and is masked in all the sandbox's output from then on.
type Secret struct {
	mask.Secret
	Variables []string `json:"variables"`
}

// Variables returns all of them by name.
func (e Env) Variables() map[string]string {
	variables := map[string]string{}
	maps.Copy(variables, e.Plain)
	for _, secret := range e.Secrets {
		for _, name := range secret.Variables {
			variables[name] = string(secret.Value)
		}
	}
	return variables
}

// Start runs a command. It has Script or Argv.
type Start struct {
	ID     string   `json:"id"`
	Script string   `json:"script,omitempty"`
	Argv   []string `json:"argv,omitempty"`
	Cwd    string   `json:"cwd,omitempty"`
	User   string   `json:"user,omitempty"`
	Env    Env      `json:"env,omitzero"`
	// Input is all of standard input, unless OpenStdin is set.
	Input     []byte        `json:"input,omitempty"`
	OpenStdin bool          `json:"open_stdin,omitempty"`
	Timeout   time.Duration `json:"timeout,omitempty"`
	// Linger, if set, is how long children that still hold the output's pipes may delay the end.
	Linger time.Duration `json:"linger,omitempty"`
	LogCap int64         `json:"log_cap"`
	Login  bool          `json:"login,omitempty"`
	// Terminal, if set, gives the command a terminal of this size in place of pipes.
	Terminal *api.TerminalSize `json:"terminal,omitempty"`
	// Sole claims the sandbox for this command, and ends it with the command.
	Sole bool `json:"sole,omitempty"`
	// BareEnv leaves out the variables that suit a sandbox to an agent. It needs version 5.
	BareEnv bool `json:"bare_env,omitempty"`
	// Session needs version 3.
	Session *Session `json:"session,omitempty"`
	// Interpreter starts a code context for this language, in place of a script. It needs version 4.
	Interpreter api.Language `json:"interpreter,omitempty"`
	// CellOf names the command of such a context, in which Script is to run as a cell.
	// A file for its results comes with the log. It needs version 4.
	CellOf string `json:"cell_of,omitempty"`
	// Paced holds a cell back from its start, for the reader whose Pace is yet to come.
	Paced bool `json:"paced,omitempty"`
}

// Stdin writes to a command.
type Stdin struct {
	ID   string `json:"id"`
	Data []byte `json:"data,omitempty"`
	// Offset, if set, is the place of Data in all of the input.
	Offset *int64 `json:"offset,omitempty"`
	Close  bool   `json:"close,omitempty"`
}

// Kill signals a command's tree. Without Signal, it ends the tree and is
// answered when that is gone.
type Kill struct {
	ID string `json:"id"`
	// PID finds what a command left behind once the guest has forgotten it.
	PID    int            `json:"pid,omitempty"`
	Signal syscall.Signal `json:"signal,omitempty"`
}

// Resize changes the size of a command's terminal.
type Resize struct {
	ID string `json:"id"`
	api.TerminalSize
}

// A Path is a file or folder as a user sees it.
type Path struct {
	Name string `json:"name"`
	User string `json:"user,omitempty"`
	// Sudo gives the user root's permissions for this call, if the sandbox has sudo.
	Sudo bool `json:"sudo,omitempty"`
}

// Move gives a file or folder another name.
type Move struct {
	Path
	To string `json:"to"`
}

// SetAccess changes those of a file's owner, group and permissions that it has.
type SetAccess struct {
	Path
	UID  *int    `json:"uid,omitempty"`
	GID  *int    `json:"gid,omitempty"`
	Mode *uint32 `json:"mode,omitempty"`
}

// List lists a folder, so many levels deep.
type List struct {
	Path
	Depth int `json:"depth"`
}

// Notify watches a folder.
type Notify struct {
	Path
	Recursive bool `json:"recursive,omitempty"`
	WithInfo  bool `json:"with_info,omitempty"`
}

// Read reads Limit bytes of a file, or all of it if Limit is 0.
type Read struct {
	Path
	Offset int64 `json:"offset,omitempty"`
	Limit  int64 `json:"limit,omitempty"`
	// MaskedLimit asks for masking. A sandbox that has secrets then answers with a [Part] of about this size.
	MaskedLimit int `json:"masked_limit,omitempty"`
	// Masked asks for the whole file, masked as it is sent.
	Masked bool `json:"masked,omitempty"`
}

// A Part says that the body is masked and cut already.
type Part struct {
	// Next is the offset in the file after it.
	Next   int64 `json:"next"`
	Masked bool  `json:"masked,omitempty"`
}

// Write replaces a file.
type Write struct {
	Path
	Mode       *uint32           `json:"mode,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	// OnlyNew has the write refused if the file exists. It needs version 5.
	OnlyNew bool `json:"only_new,omitempty"`
	// MayHoldMarks has the content refused if it holds the mark of one of the sandbox's secrets.
	MayHoldMarks bool `json:"may_hold_marks,omitempty"`
	// Streamed has that checked as the content arrives, for it may be of any size.
	Streamed bool `json:"streamed,omitempty"`
}

// Edit replaces text in a file.
type Edit struct {
	Path
	Replacement
	// Further are made after that, all or none. It needs version 4.
	Further []Replacement `json:"further,omitempty"`
}

// Replacements returns all of an edit's, in order.
func (e *Edit) Replacements() []Replacement {
	return append([]Replacement{e.Replacement}, e.Further...)
}

// A Replacement puts New in the place of Old.
type Replacement struct {
	Old string `json:"old"`
	New string `json:"new"`
	All bool   `json:"all,omitempty"`
}

// Unused is the line by which a guest vouches, on its stderr, that it has run no
// command and never will. It outlasts a guest that exits while no server runs.
const Unused = "sublet guest: no command ran\n"
