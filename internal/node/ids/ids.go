// Package ids decides which host ids the users of a sandbox run as.
//
// Call [Enter] first. After it, the process is root: the machine's own, or that
// of a user namespace which holds the user's id and subordinate ids. So there is
// one way to mount, launch and delete, whoever started the server.
package ids

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/user"
)

// A Mode is the kind of ids that the server has to give.
type Mode string

// The modes, from the most capable down.
const (
	Root        Mode = "root"
	Subordinate Mode = "subordinate"
	Narrow      Mode = "narrow" // the root of a container that has too few ids for a whole range
	Single      Mode = "single"
)

const (
	rangeSize = 65536
	// Nobody is the id that stands for any that is not mapped.
	Nobody = 65534

	// DefaultFirst starts a stretch that neither useradd nor systemd hands out.
	DefaultFirst = 0x7000_0000
)

// A Space is all the ids that the server can give to sandboxes.
type Space struct {
	Mode Mode
	// Lack says what is missing for subordinate ids, in Single mode.
	Lack string

	first, ranges int
}

// Range returns the ids of the project in the given slot. Slots share ranges
// when there are more projects than ranges.
func (s Space) Range(slot int) Range {
	if s.Mode == Single {
		return Range{}
	}
	r := Range{narrow: s.Mode == Narrow}
	r.first = s.first + slot%s.ranges*r.size()
	return r
}

// Rootless reports whether the server is root only of a user namespace.
func (s Space) Rootless() bool { return s.Mode != Root }

// Ranges returns how many projects can have ids of their own.
func (s Space) Ranges() int { return s.ranges }

// A Range is the ids of one project's sandboxes, as the server sees them.
// The zero Range is the server's own id alone.
type Range struct {
	first int
	// serverAt, unless 0, is the one id inside that is the server's own.
	serverAt int
	// narrow says that there are only the ids up to [LastNarrow], and nobody's.
	narrow bool
	// traded has two ids inside that have taken each other's place, or else zeros.
	traded [2]int
}

// Plain is the range in which every id is itself. Only root can store files so, for id-mapped mounts.
var Plain = Range{first: -1}

// Single reports whether every user of the sandbox is the server's own.
func (r Range) Single() bool { return r.first == 0 }

// WithServerID returns the range with the server's own id in the place of one of the sandbox's.
func (r Range) WithServerID(inside int) Range {
	if !r.Single() {
		r.serverAt = inside
	}
	return r
}

// Trading returns the range in which two ids in the sandbox have each other's host id. Root's is never traded.
func (r Range) Trading(a, b int) Range {
	if a != b && a != 0 && b != 0 && !r.Single() && (!r.narrow || max(a, b) <= LastNarrow) {
		r.traded = [2]int{min(a, b), max(a, b)}
	}
	return r
}

// Untraded undoes [Range.Trading].
func (r Range) Untraded() Range {
	r.traded = [2]int{}
	return r
}

func (r Range) trade(inside int) int {
	if i := slices.Index(r.traded[:], inside); i >= 0 {
		return r.traded[1-i]
	}
	return inside
}

// Host returns the id that the server sees for an id in the sandbox.
func (r Range) Host(inside int) int {
	inside = r.trade(inside)
	switch {
	case r == Plain:
		return inside
	case r.Single() || r.serverAt != 0 && inside == r.serverAt:
		return 0
	}
	return r.first + r.Offset(inside)
}

func (r Range) size() int {
	if r.narrow {
		return narrowSize
	}
	return rangeSize
}

// Offset returns the place in the range of an id in the sandbox.
// An id that a narrow range lacks has nobody's, the last.
func (r Range) Offset(inside int) int {
	if r.narrow {
		return min(inside, LastNarrow+1)
	}
	return inside
}

// Inside undoes Host. In a single range, every id is that of only.
func (r Range) Inside(id, only int) int {
	if untraded := r.Untraded(); r != untraded {
		return r.trade(untraded.Inside(id, only))
	}
	switch {
	case r.Single():
		return only
	case r.serverAt != 0 && id == 0:
		return r.serverAt
	case r.Contains(id) && id != r.Host(Nobody):
		return id - r.Host(0)
	}
	return Nobody
}

// IsWhole reports whether the range is one stretch of ids, in their order.
func (r Range) IsWhole() bool { return !r.Single() && r == Range{first: r.first} }

// Contains reports whether the id that the server sees is one of the sandbox's.
func (r Range) Contains(id int) bool { return id >= r.Host(0) && id <= r.Host(rangeSize-1) }

// String returns a name that suits a folder, and that [ParseRange] reads.
func (r Range) String() string {
	name := fmt.Sprintf("ids_%d_%d", r.first, r.serverAt)
	if r.narrow {
		name += narrowSuffix
	}
	if r.traded[0] != 0 {
		name += fmt.Sprintf(tradedMark+"%d_%d", r.traded[0], r.traded[1])
	}
	return name
}

const tradedMark = "_trading_"

// ParseRange undoes [Range.String].
func ParseRange(name string) (r Range, ok bool) {
	untraded, traded, _ := strings.Cut(name, tradedMark)
	r.narrow = strings.HasSuffix(untraded, narrowSuffix)
	_, _ = fmt.Sscanf(traded, "%d_%d", &r.traded[0], &r.traded[1]) // most have none
	_, err := fmt.Sscanf(untraded, "ids_%d_%d", &r.first, &r.serverAt)
	return r, err == nil && r.String() == name
}

// Mapping returns the range as the kernel takes it.
func (r Range) Mapping() []syscall.SysProcIDMap {
	var mapping []syscall.SysProcIDMap
	add := func(from, to int) {
		if from <= to {
			size := to - from + 1
			mapping = append(mapping, syscall.SysProcIDMap{ContainerID: from, HostID: r.Host(from), Size: size})
		}
	}
	apart := []int{r.serverAt, r.traded[0], r.traded[1]}
	slices.Sort(apart)
	next := 0
	for _, id := range slices.Compact(apart) {
		if id != 0 {
			add(next, id-1)
			add(id, id)
			next = id + 1
		}
	}
	if r.narrow {
		add(next, LastNarrow)
		add(Nobody, Nobody)
	} else {
		add(next, rangeSize-1)
	}
	return mapping
}

// ErrNoRange means that the ids for sandboxes do not exist where the server runs.
var ErrNoRange = errors.New("the host ids for sandboxes are not available")

// spaceFrom returns the ranges that this process can map, from the id first on.
func spaceFrom(mode Mode, first int) (Space, error) {
	count, err := mappedFrom(first)
	if err != nil {
		return Space{}, err
	}
	if count < rangeSize {
		return Space{}, fmt.Errorf("%w: %d ids from %d on are needed", ErrNoRange, rangeSize, first)
	}
	return Space{Mode: mode, first: first, ranges: count / rangeSize}, nil
}

// mappedFrom counts the ids from first on that exist here, in one stretch, for users and for groups.
func mappedFrom(first int) (int, error) {
	count := int64(math.MaxInt32 - first)
	for _, file := range []string{"/proc/self/uid_map", "/proc/self/gid_map"} {
		mappings, err := user.ParseIDMapFile(file)
		if err != nil {
			return 0, err
		}
		var mapped int64
		for _, m := range mappings {
			if int64(first) >= m.ID {
				mapped = max(mapped, m.ID+m.Count-int64(first))
			}
		}
		count = min(count, mapped)
	}
	return int(count), nil
}
