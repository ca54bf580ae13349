package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	// BaseTemplate is the project's default image.
	BaseTemplate = "base"
	// DefaultTag ends a template's name that was given no other.
	DefaultTag = ":default"
	// interpreterTemplate is the default of E2B's SDK for code cells. Any image runs those here.
	interpreterTemplate = "code-interpreter-v1"
)

// SnapshotNameIn returns a template's name without the project and the tag that E2B's form has.
func SnapshotNameIn(project, template string) string {
	return strings.TrimSuffix(strings.TrimPrefix(template, project+"/"), DefaultTag)
}

// ResolveTemplate returns the snapshot that a template names, or else takes it for an image.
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
	switch {
	case name == interpreterTemplate:
		return Choice{}, nil
	case strings.HasPrefix(name, store.SnapshotPrefix), strings.HasSuffix(template, DefaultTag):
		return Choice{Snapshot: name}, nil // what is plainly a snapshot must not be asked of a registry
	}
	return Choice{Image: template}, nil
}
