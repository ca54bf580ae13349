// Package gvisorapi is the protocol between the server and the shim: the process of sublet-gvisor
// that starts gVisor for one sandbox, stands in for its guest on the host, and saves its memory.
//
// It has the frames of package guestapi, on a socket of its own. Each [Request] gets one [Reply].
// A shim can outlive the server that started it, so requests and fields are only ever added.
package gvisorapi

const (
	// Program is the name of the binary.
	Program = "sublet-gvisor"
	// Version rises whenever a server needs a newer binary to start a sandbox.
	Version = 1
	// VersionFormat is what --version prints: gVisor's version, and [Version].
	VersionFormat = Program + " with gVisor %s (protocol %d)\n"
)

// What the shim finds in its jail, beside the socket at [guestapi.ListenerFD].
const (
	// ShimPath is the binary, and the name under which it is the shim.
	ShimPath = "/" + Program
	// Root has the sandbox's files.
	Root = "/sandbox"
	// ControlFD is the socket on which the shim takes these requests.
	ControlFD = 4
)

// A Request has one field set.
type Request struct {
	// Create starts gVisor, which then waits for Start or Restore.
	Create *Kernel `json:"create,omitempty"`
	// Mounts is answered with a descriptor of the mount namespace in which gVisor has the sandbox's files at [MountsRoot].
	Mounts bool `json:"mounts,omitempty"`
	// Start runs a new guest.
	Start bool `json:"start,omitempty"`
	// Restore goes on from an image, whose [ImageFiles] come with the request.
	Restore *Image `json:"restore,omitempty"`
	// Pause stops everything in the sandbox, the guest too, until the connection ends.
	Pause bool `json:"pause,omitempty"`
	// Save follows Pause, and writes an image to the [ImageFiles] that come with it.
	Save *Image `json:"save,omitempty"`
}

// MountsRoot goes with [Request.Mounts].
const MountsRoot = "/root"

// A Reply answers a request.
type Reply struct {
	// Error says why the request has failed, in words for the sandbox's user.
	Error string `json:"error,omitempty"`
}

// A Size is the machine that gVisor shows.
type Size struct {
	MemoryBytes int64 `json:"memory_bytes"`
	CPUs        int   `json:"cpus"`
}

// A Kernel says how gVisor is to start.
type Kernel struct {
	Size
	// WritesToHost says that a writable folder of the host will be mounted, which needs further guards.
	WritesToHost bool `json:"writes_to_host,omitempty"`
}

// An Image is the memory of a sandbox, with all the state of its kernel.
type Image struct {
	// Key encrypts it, and is for this image alone.
	Key []byte `json:"key"`
	// MaxBytes bounds what Save writes.
	MaxBytes int64 `json:"max_bytes,omitempty"`
}

// ImageFiles are the parts of an image, in the order in which they are passed. The first says what the image needs
// of a machine, and gVisor names the others.
var ImageFiles = []string{"needs", "checkpoint.img", "pages_meta.img", "pages.img"}
