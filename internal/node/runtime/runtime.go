// Package runtime is the seam between package sandbox and the programs that isolate a sandbox.
//
// A [Runtime] makes an [Instance]: the processes, mounts and limits around one guest. An instance does not depend
// on the server's process. It lives on if the server dies, and [Runtime.Load] finds it again.
package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
)

// A Runtime isolates sandboxes. It is safe for concurrent use.
type Runtime interface {
	// New returns an instance that has not started, and changes nothing. The folder is the instance's to write to.
	New(folder string, spec Spec) Instance
	// Load returns the instance that an earlier server started in a folder, from its [Instance.State].
	Load(folder string, state json.RawMessage) Instance
}

// An Instance is one sandbox as its runtime sees it. Once it has started, it is safe for concurrent use.
type Instance interface {
	// State returns what [Runtime.Load] needs. Store it before Start, so that a crash at any point leaks nothing.
	State() json.RawMessage
	// Start starts the guest, and returns when it has been greeted. After an error, call Destroy.
	Start(Launch) error
	// Kill returns when every process of the sandbox is gone.
	Kill() error
	// FinishDying is for a guest that was killed while its sandbox was frozen, and so may be unable to exit.
	// It returns when such a guest has, and does nothing to any other.
	FinishDying()
	// Stop kills the sandbox, and frees all that it holds outside its folder. An instance that is then made
	// in the same folder starts with its files. Destroy is Stop for files that are no longer wanted.
	Stop() error
	Destroy() error
	// HoldMounts keeps the sandbox's mounts, where it can, until release is called. Stop then does not wait for the
	// kernel to forget each file that was used. Until then, start no instance with the same files.
	HoldMounts() (release func())

	// Mount mounts a folder at its place, which must exist. It must come before the first command.
	// After an error, run nothing in the sandbox.
	Mount(Folder) error
	// Cover covers those paths that still show in the folder that is mounted at a place.
	Cover(at string, covers Covers) error
	// InNetwork calls f on a thread whose new sockets belong to the sandbox's network.
	InNetwork(f func() error) error
	// OpenScratch opens the folder that has the sandbox's own files, in a folder for each writable tree.
	// It works after Stop too. Close the result before another instance starts in the folder.
	OpenScratch() (*os.File, error)
	// AwaitFrozen returns when the guest's order to freeze has reached every process.
	AwaitFrozen(context.Context) error

	Meter
}

// A Meter tells what a sandbox is limited by, and what it uses.
type Meter interface {
	Features() Features
	// Usage returns what the kernel has counted. It has the disk only if the sandbox has a volume.
	Usage() api.Usage
	// Written returns the bytes that the sandbox has written to any disk, its logs included.
	Written() int64
	// Unlinked returns, by inode, the disk of the files that are deleted but still open.
	// It counts those below one folder of the sandbox, and below none of the folders in except.
	Unlinked(below string, except []string) map[uint64]int64
}

// Features are what differs between instances.
type Features struct {
	// Freezer says that the sandbox can be paused, and Volume that its own files have a hard limit.
	Freezer, Volume bool
	// Memory says that the instance is a [Pauser].
	Memory bool
}

// A Spec is all that is fixed when a sandbox starts. It is comparable.
type Spec struct {
	// Isolation chooses the runtime.
	Isolation api.Isolation
	Image     *image.Image
	IDs       ids.Range
	api.Resources
	// Volume makes DiskMB a hard limit, and reserves that much of the host's disk.
	// The start then fails unless LeaveFree bytes remain.
	Volume    bool
	LeaveFree int64
	// Places are where folders will be mounted, apart from /work.
	Places Places
	// WritesToHost says that a writable folder of the host will be mounted, for a runtime that must know at the start.
	WritesToHost bool
	// Rootless says that the server is root only of a user namespace, where overlays can do less.
	Rootless bool
}

// A Launch is what a runtime needs to start a guest.
type Launch struct {
	// Listener is the guest's socket. The runtime closes it as soon as the guest has its copy.
	Listener *os.File
	// Log takes what the runtime and the guest print.
	Log *os.File
	// Greet tells the guest which limits it is to keep, passes it their files, and returns when it has answered.
	Greet func(guestapi.Limits, []*os.File) error
	// From, unless nil, is an image to go on from, in place of a new guest. Only a [Pauser] takes one.
	From *MemoryImage
	// MountFolders goes with From, and is called first, since the image's processes may have files open in them.
	MountFolders func() error
}

// A Folder is a workspace's files on the host, and how a sandbox is to see them.
type Folder struct {
	Path string
	// At is its place in the sandbox, or "" for /work. See [Spec.Places].
	At       string
	ReadOnly bool
	// Foreign says that the folder is the operator's and not Sublet's. Its path then has no link in it,
	// and the sandbox's user acts as its owner.
	Foreign bool
	// These apply to a foreign folder.
	WritableGit bool
	Covers
	// Mount, if set, is a detached mount to attach in place of Path. Keep is then a descriptor that must stay open for
	// as long as the sandbox lives, even while no server runs. The caller closes its own copies of both.
	Mount, Keep *os.File
}

// Covers are what a sandbox must not see of a foreign folder, by paths relative to that.
type Covers struct {
	// Hidden has the files and folders that must not be read, and Replaced the files that show another content.
	Hidden   []string
	Replaced map[string][]byte
}

// Paths returns those of both kinds.
func (c Covers) Paths() []string {
	return slices.AppendSeq(slices.Clone(c.Hidden), maps.Keys(c.Replaced))
}

// CoverTime is the modification time by which a cover is told from the file beneath it.
var CoverTime = time.Unix(0, 1)

// ErrOutOfReach means that an ordinary user's earlier server started the sandbox,
// in a user namespace where this server's capabilities count for nothing.
var ErrOutOfReach = errors.New("the sandbox's namespaces are an earlier server's")

// A StartError means that the runtime ran, but no guest answered.
type StartError struct {
	// Output is what the runtime or the guest printed. Package sandbox fills it in.
	Output string
	Cause  error
}

func (e *StartError) Error() string {
	if e.Output == "" {
		return "the sandbox did not start, and printed nothing: " + e.Cause.Error()
	}
	return "the sandbox did not start: " + e.Output
}
