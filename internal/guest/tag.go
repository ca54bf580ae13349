package guest

import (
	"bytes"
	"hash/fnv"
	"net"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A tag marks all that one command has started, even a daemon that has left the command's session and lost its parent.
// It is the soft value of RLIMIT_LOCKS: every child inherits that, and Linux has not enforced it since 2.4.
// The zero tag marks nothing.
type tag uint64

// tagLimit returns the limit that holds tags, and its name in /proc. gVisor takes only the other one that Linux ignores.
func tagLimit() (resource int, name string) {
	if onGVisor {
		return unix.RLIMIT_RSS, "Max resident set"
	}
	return unix.RLIMIT_LOCKS, "Max file locks"
}

// firstIDs has, for each command that a restore has given a new id, the id that it started with.
var firstIDs sync.Map

// tagOf derives a command's tag from its id, so that it is still known once the guest has forgotten the command.
func tagOf(id string) tag {
	if first, renamed := firstIDs.Load(id); renamed {
		id, _ = first.(string)
	}
	hash := fnv.New64a()
	hash.Write([]byte(id))
	return tag(hash.Sum64()>>2 | 1)
}

// renameTag keeps a command's tag under its new id.
func renameTag(id, newID string) {
	first, _ := firstIDs.LoadOrStore(id, id)
	firstIDs.Delete(id)
	firstIDs.Store(newID, first)
}

// apply puts the tag on the guest, for its next child to inherit.
func (t tag) apply() {
	var limit unix.Rlimit
	resource, _ := tagLimit()
	if unix.Getrlimit(resource, &limit) == nil {
		limit.Cur = min(uint64(t), limit.Max) // under a low hard limit, a tree is only its session and descendants
		_ = unix.Setrlimit(resource, &limit)
	}
}

// readTag returns a process's tag. Unlike prlimit, this file is open to other users.
func readTag(pid int) tag {
	limits, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/limits")
	_, name := tagLimit()
	_, values, _ := bytes.Cut(limits, []byte(name))
	soft, _, _ := bytes.Cut(bytes.TrimSpace(values), []byte(" "))
	number, _ := strconv.ParseUint(string(soft), 10, 64)
	return tag(number)
}

// peerTag returns the tag of the process that has made a connection.
func peerTag(conn *guestapi.Conn) tag {
	socket, _ := conn.Socket.(*net.UnixConn) // as every one of sudo's is
	peer, err := guestapi.PeerOf(socket)
	if err != nil {
		return 0
	}
	return readTag(int(peer.Pid))
}

// sudoSessions has the sessions of the commands that a sudo is waiting for. That sudo passes
// signals on, so a tree leaves them out, or they would get each signal twice.
var sudoSessions sync.Map

// claims reports whether p is an orphan that has the tag.
func (t tag) claims(p processStat) bool {
	if t == 0 || p.parent != 1 {
		return false
	}
	_, relayed := sudoSessions.Load(p.session)
	return !relayed && readTag(p.pid) == t
}
