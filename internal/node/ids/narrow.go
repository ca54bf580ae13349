package ids

import (
	"fmt"

	"github.com/moby/sys/user"
)

// A container in a user namespace commonly has 65,536 ids in all, so its projects get a slice each.
const (
	narrowSize   = 4096
	narrowSuffix = "_narrow"
	// LastNarrow is the highest id in a sandbox with a narrow range, but for nobody's.
	LastNarrow = narrowSize - 2
	// narrowEnd is where the ids begin that Debian and systemd reserve.
	narrowEnd = 60000
)

// narrowSpace returns the ranges that lie above the container's own accounts.
func narrowSpace() (Space, error) {
	// A container need not have these files.
	users, _ := user.ParsePasswdFile("/etc/passwd")
	groups, _ := user.ParseGroupFile("/etc/group")
	var taken []int
	for _, u := range users {
		taken = append(taken, u.Uid, u.Gid)
	}
	for _, g := range groups {
		taken = append(taken, g.Gid)
	}
	first := firstAbove(taken)
	count, err := mappedFrom(first)
	if err != nil {
		return Space{}, err
	}
	ranges := min(count, narrowEnd-first) / narrowSize
	if ranges < 1 {
		return Space{}, fmt.Errorf("%w: %d ids from %d on are needed, or else %d above the last account's and below %d",
			ErrNoRange, rangeSize, DefaultFirst, narrowSize, narrowEnd)
	}
	return Space{Mode: Narrow, first: first, ranges: ranges}, nil
}

// firstAbove returns the start of the first narrow range with no taken id in or after it.
// It is a round number, so that one more account seldom moves every project's files.
func firstAbove(taken []int) int {
	highest := 0
	for _, id := range taken {
		if id < narrowEnd {
			highest = max(highest, id)
		}
	}
	return (highest/narrowSize + 1) * narrowSize
}
