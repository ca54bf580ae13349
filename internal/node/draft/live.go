package draft

import (
	"context"
	"errors"
	"slices"
)

// Covers are what must be kept from a sandbox that sees a folder of the host itself.
type Covers struct {
	Hidden []string
	// Replaced has the configs of git that may hold credentials, with content that has none.
	Replaced map[string][]byte
}

// FindCovers applies a draft's rules of hiding to a folder that is not copied.
// Without usual, it goes only by the user's own patterns.
func (s *Store) FindCovers(ctx context.Context, o Options, usual bool) (covers Covers, err error) {
	host, err := openFolder(o.Folder)
	if err != nil {
		return covers, err
	}
	defer host.close()
	live := s.newSource(o)
	live.refusesTracked = true
	live.needsNoGit = true
	if err := live.reopen(host); err != nil {
		return covers, explain(err)
	}
	if !usual {
		live.hiding.usual = nil
	}
	if !usual && live.hiding.named == nil {
		return covers, nil
	}
	found, err := live.survey(ctx, ".", false)
	if err != nil {
		return covers, explain(err)
	}
	covers = Covers{Hidden: slices.Sorted(slices.Values(found.hidden)), Replaced: map[string][]byte{}}
	for name, config := range found.settings {
		listed, err := privateGit("/").feed(ctx, config, "config", "--file", "-", "--list", "-z")
		if unlessGitFailed(err) != nil && !errors.Is(err, errNoGit) {
			return covers, err
		}
		covers.Replaced[name] = []byte(parseSettings(listed).harmless(layoutKeys).String())
	}
	return covers, nil
}
