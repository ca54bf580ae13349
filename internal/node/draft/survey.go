package draft

import (
	"context"
	"errors"
	"io/fs"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// mayHoldCredentials matches the settings of git that can have a password or a token.
var mayHoldCredentials = regexp.MustCompile(
	`(?i)https?://[^/\s]*@|://[^/\s]*:[^/\s]*@|://\S*\?|extraheader|token|pass(word)?\s*=|secret|api-?key`)

// A survey is what a walk by names alone finds below a folder.
type survey struct {
	mu sync.Mutex
	// shown has the paths that stay, if they were asked for.
	shown  map[string]child
	hidden []string
	// settings has the content of the configs of git that may hold credentials.
	settings map[string]string
}

// survey reads only folders, and so is quick enough for those that are too large to copy.
func (s *source) survey(ctx context.Context, top string, listsShown bool) (*survey, error) {
	found := &survey{settings: map[string]string{}}
	if listsShown {
		found.shown = map[string]child{}
	}
	walks, ctx := errgroup.WithContext(ctx)
	walks.SetLimit(parallelism)
	var visit func(name string) error
	visit = func(name string) error {
		if s.hiding.named != nil || !isInPackages(name+"/") {
			s.watcher.add(s.tree, name)
		}
		children, err := s.children(name)
		if errors.Is(err, fs.ErrPermission) {
			return nil // and so can no sandbox
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		for _, c := range children {
			inner := join(name, c.name)
			stays, err := s.note(ctx, found, inner, c)
			if err == nil && stays && c.isFolder {
				err = goOrRun(walks, func() error { return visit(inner) })
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	walks.Go(func() error { return visit(top) })
	return found, walks.Wait()
}

func (s *source) note(ctx context.Context, found *survey, name string, c child) (stays bool, err error) {
	var hidden bool
	var config string
	switch {
	case !strings.HasPrefix(name, ".git/") && !strings.Contains(name, "/.git/"):
		hidden, err = s.hides(ctx, name, c.isFolder)
	case s.hiding.usual != nil && (c.name == "config" || c.name == "config.worktree"):
		config, err = s.text(name, maxRulesBytes)
	case s.hiding.usual != nil:
		hidden = c.name == "git-crypt" || c.name == "credentials" || c.name == ".git-credentials"
	}
	if !hidden && config == "" && found.shown == nil {
		return true, err
	}
	found.mu.Lock()
	defer found.mu.Unlock()
	switch {
	case hidden:
		found.hidden = append(found.hidden, name)
	case config != "" && mayHoldCredentials.MatchString(config):
		found.settings[name] = config
	case found.shown != nil:
		found.shown[name] = c
	}
	return !hidden, err
}
