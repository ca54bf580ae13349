package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	// BaseTemplate is the project's default image.
	BaseTemplate = "base"
	// DefaultTag ends a template's name that was given no other.
	DefaultTag = ":default"
	// interpreterTemplate is the default of E2B's SDK for code cells. Any image runs those here.
	interpreterTemplate = "code-interpreter-v1"
	// mastraTemplate is Mastra's default, which it builds if that is missing. All that it adds to the base is for
	// FUSE, which no sandbox has, and that build would need root's server and a way to Debian's mirrors.
	mastraTemplate = "mastra-5e041282b68ff13a"
)

// SnapshotNameIn returns a template's name without the project and the tag that E2B's form has.
func SnapshotNameIn(project, template string) string {
	return strings.TrimSuffix(strings.TrimPrefix(template, project+"/"), DefaultTag)
}

// ResolveTemplate returns the snapshot or the built image that a template names, or else takes it for an image.
// The choice is empty for the project's default image.
func (c *Catalog) ResolveTemplate(ctx context.Context, project, template string) (Choice, error) {
	name := SnapshotNameIn(project, template)
	if name == "" || name == BaseTemplate {
		return Choice{}, nil
	} else if strings.Contains(name, "\x00") {
		return Choice{}, api.Errorf(api.InvalidArgument, "template must be free of NUL characters")
	}
	for _, candidate := range slices.Compact([]string{template, name}) {
		if _, err := c.findSnapshot(ctx, project, candidate); err == nil || api.CodeOf(err) != api.NotFound {
			return Choice{Snapshot: candidate}, err
		}
	}
	if built, err := c.findBuiltTemplate(ctx, project, name); built != "" || err != nil {
		return Choice{Image: built}, err
	}
	switch {
	case name == interpreterTemplate, name == mastraTemplate:
		return Choice{}, nil
	case strings.HasPrefix(name, store.SnapshotPrefix), strings.HasSuffix(template, DefaultTag):
		return Choice{Snapshot: name}, nil // what is plainly a snapshot must not be asked of a registry
	}
	return Choice{Image: template}, nil
}

// findBuiltTemplate returns the project's image that a name means, or "" if the project has built none of that name.
func (c *Catalog) findBuiltTemplate(ctx context.Context, project, template string) (string, error) {
	name, tag, hasTag := strings.Cut(template, ":")
	name = strings.ToLower(name)
	if _, err := NameOf(name); err != nil || strings.Contains(name, "/") || name == image.Host {
		return "", nil //nolint:nilerr // it may still be some other image's name
	}
	candidates, related := []string{name + DefaultTag, name + ":latest"}, name+":"
	if hasTag { // python:3.12 is still the registry's where the project has built python:mine
		candidates, related = []string{name + ":" + tag}, name+DefaultTag
	}
	for _, candidate := range candidates {
		if _, err := c.Store.BuiltImage(ctx, project, candidate); !errors.Is(err, store.ErrNotFound) {
			return candidate, err
		}
	}
	// An image of a registry must not stand in for the project's own template.
	others, err := c.Store.BuiltImages(ctx, project, related, api.Page{Limit: 1})
	if err == nil && len(others.Data) > 0 {
		err = api.Errorf(api.NotFound, "the template was not found with that tag; the project has %s",
			c.tagsOf(ctx, project, name))
	}
	return "", err
}
