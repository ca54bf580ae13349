package draft

import (
	"context"
	"errors"
	"slices"

	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// A LiveFolder is a folder of the host that is not copied, and to which a draft's rules of hiding apply.
type LiveFolder struct {
	Options
	// Usual hides the files that usually hold credentials, besides what the user's own patterns match.
	Usual    bool
	Writable bool
}

// hidesNothing reports whether the folder can be shown with no look at it.
func (f LiveFolder) hidesNothing() bool {
	return !f.Usual && len(f.Hide) == 0 && !exists(f.Folder+"/"+ignoreFile)
}

// FindCovers returns what must be kept from a sandbox that starts now.
func (s *Store) FindCovers(ctx context.Context, f LiveFolder) (runtime.Covers, error) {
	return s.findCovers(ctx, f, nil, true)
}

func (s *Store) findCovers(
	ctx context.Context, f LiveFolder, w *watcher, refusesTracked bool,
) (covers runtime.Covers, err error) {
	host, err := openFolder(f.Folder)
	if err != nil {
		return covers, err
	}
	defer host.close()
	if f.hidesNothing() {
		return covers, nil
	}
	live := s.newSource(f.Options)
	live.refusesTracked, live.needsNoGit, live.watcher = refusesTracked, true, w
	if err := live.reopen(host); err != nil {
		return covers, explain(err)
	}
	if !f.Usual {
		live.hiding.usual = nil
	}
	found, err := live.survey(ctx, ".", false)
	if err != nil {
		return covers, explain(err)
	}
	covers = runtime.Covers{Hidden: slices.Sorted(slices.Values(found.hidden)), Replaced: map[string][]byte{}}
	for name, config := range found.settings {
		listed, err := privateGit("/").feed(ctx, config, "config", "--file", "-", "--list", "-z")
		if unlessGitFailed(err) != nil && !errors.Is(err, errNoGit) {
			return covers, err
		}
		covers.Replaced[name] = []byte(parseSettings(listed).harmless(layoutKeys).String())
	}
	return covers, nil
}
