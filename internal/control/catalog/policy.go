package catalog

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
	"github.com/sublet-sh/sublet/internal/store"
)

// NameOf returns the one spelling of an image's name. No name is the host image.
func NameOf(text string) (string, error) {
	if text == "" || text == image.Host {
		return image.Host, nil
	}
	name, err := oci.Familiar(text)
	if err != nil {
		return "", api.Errorf(api.InvalidArgument, "image is neither host nor the name of a container image, "+
			"such as python:3.12 or registry.example.com/team/tool:1")
	}
	return name, nil
}

var patternForm = regexp.MustCompile(`^[\w.*:/@\[\]-]+$`)

// CheckPatterns refuses an allow_images with an entry that is malformed.
func CheckPatterns(patterns []string) error {
	for i, pattern := range patterns {
		if !patternForm.MatchString(pattern) {
			return api.Errorf(api.InvalidArgument,
				"entry %d of allow_images is neither host nor an image's name, in which * is any text", i+1)
		}
	}
	return nil
}

// covers reports whether a pattern matches a name that [NameOf] has spelt.
func covers(pattern, name string) bool {
	if pattern == "*" || name == image.Host || pattern == image.Host {
		return pattern == "*" || pattern == name
	}
	wanted := splitName(pattern)
	have := splitName(name)
	return matches(wanted.registry, have.registry) && matches(wanted.repository, have.repository) &&
		(wanted.version == "" || matches(wanted.version, have.version))
}

// A split name is matched part by part, so that no * in a tag can stand for another registry.
type split struct{ registry, repository, version string }

func splitName(name string) (s split) {
	const hub = "docker.io"
	first, rest, nested := strings.Cut(name, "/")
	s.registry, s.repository = hub, name
	if nested && (first == "localhost" || strings.ContainsAny(first, ".:")) {
		s.registry = strings.Replace(first, "index."+hub, hub, 1)
		s.repository = rest
	}
	if i := strings.IndexAny(s.repository, ":@"); i >= 0 {
		s.repository, s.version = s.repository[:i], s.repository[i:]
	}
	if s.registry == hub && !strings.Contains(s.repository, "/") && s.repository != "*" {
		s.repository = "library/" + s.repository
	}
	return s
}

func matches(pattern, text string) bool {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(text)
}

func (c *Catalog) permit(policy *project.Policy, name string) error {
	allows := func(pattern string) bool { return covers(pattern, name) }
	if list := policy.Limits.AllowImages; list != nil && !slices.ContainsFunc(list, allows) {
		return api.Errorf(api.PermissionDenied, "the project may use only these images: [%s]. "+
			"An operator can add one with: sublet project limits %s --allow-images LIST",
			strings.Join(list, ", "), policy.ID)
	}
	if name == image.Host {
		return nil
	}
	return c.checkSupport()
}

// permitOrigin goes by what a project's own image was built from, and not by the name that the project has given it.
func (c *Catalog) permitOrigin(policy *project.Policy, origin store.Origin) error {
	notes := c.NotesOf(origin)
	if notes.Project == "" {
		return c.permit(policy, origin.Image)
	}
	for _, name := range notes.Bases {
		if err := c.permit(policy, name); err != nil {
			return err
		}
	}
	if notes.OnHost {
		return c.checkHostSupport()
	}
	return nil
}

func (c *Catalog) checkHostSupport() error {
	if !c.Host.WritableSystem {
		return api.Errorf(api.Unsupported, "FROM host needs a server that can change private copies of the host's "+
			`system folders, as root's can; "sublet doctor" tells the operator why this one cannot`)
	}
	return nil
}

func (c *Catalog) checkSupport() error {
	if c.Space.Mode == ids.Single {
		return api.Errorf(api.Unsupported, `image can only be %q, because the server has no subordinate ids; `+
			`"sublet doctor" tells the operator how to add them`, image.Host)
	}
	return c.checkOverlays()
}

func (c *Catalog) checkOverlays() error {
	if c.NoOverlays {
		return api.Errorf(api.Unsupported, `this server cannot mount overlays, which images and snapshots need; `+
			`"sublet doctor" tells the operator why`)
	}
	return nil
}

// permitPull keeps a project from reaching, by way of an image's name, hosts that its network does not.
func (c *Catalog) permitPull(ctx context.Context, policy *project.Policy, name string) error {
	reachesAll := policy.Grants.Has(api.GrantEgress) && slices.Contains(policy.Network.AllowHosts, "*")
	if policy.Limits.AllowImages != nil || reachesAll {
		return nil
	}
	if tags := c.tagsOf(ctx, policy.ID, name); tags != "" {
		return api.Errorf(api.NotFound, "the project has no image %s; it has %s", name, tags)
	}
	return api.Errorf(api.PermissionDenied,
		`the project has not built %s, which is not on the server's machine, and it may not have that pulled. `+
			`An operator can run "sublet image pull", or allow it with: sublet project limits %s --allow-images LIST`,
		name, policy.ID)
}

// accessOf gives a project the operator's logins and private
// networks only for an image that the operator has named for it.
func accessOf(policy *project.Policy, name string) oci.Access {
	names := func(pattern string) bool {
		host, _, _ := strings.Cut(splitName(pattern).registry, ":")
		return pattern != "*" && strings.Trim(host, "*.") != "" && covers(pattern, name)
	}
	standard, _ := NameOf(policy.Defaults.Image)
	if standard == name || slices.ContainsFunc(policy.Limits.AllowImages, names) {
		return oci.AsOperator
	}
	return oci.Anonymous
}
