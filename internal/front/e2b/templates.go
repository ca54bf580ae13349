package e2b

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/op"
)

// A template is the project's built images of one name, and its id is that name.
var templateRoutes = family{
	"GET /templates":                  (*order).listTemplates,
	"GET /templates/aliases/{alias}":  (*order).findAlias,
	"PATCH /templates/{template}":     (*order).publish,
	"DELETE /templates/{template...}": (*order).deleteTemplate,
	// The last part can only be "tags", which a pattern cannot say beside that of the aliases.
	"GET /templates/{template}/{part}": (*order).listTags,
	"POST /templates/tags":             (*order).assignTags,
	"DELETE /templates/tags":           (*order).removeTags,
}

const defaultTag, maxTags = "default", 32

var (
	templateForm = regexp.MustCompile(`^[a-z0-9]([a-z0-9._-]{0,126}[a-z0-9])?$`)
	tagForm      = regexp.MustCompile(`^\w[\w.-]{0,119}$`)

	errNoTemplate = api.Errorf(api.NotFound, "the template was not found: the project has none of that name and tag")
)

// parseTemplate reads a name, which may have the project before it and a tag after it. As on E2B, its case is ignored.
func (o *order) parseTemplate(text string) (name, tag string, err error) {
	name, tag, hasTag := strings.Cut(strings.TrimPrefix(text, o.Project+"/"), ":")
	name = strings.ToLower(name)
	if _, err := catalog.NameOf(name + catalog.DefaultTag); err != nil || !templateForm.MatchString(name) {
		return "", "", api.Errorf(api.InvalidArgument,
			`a template's name is up to 128 letters and digits, with "-", "_" or "." between them`)
	}
	if hasTag && !tagForm.MatchString(tag) {
		return "", "", errBadTag
	}
	return name, tag, nil
}

var errBadTag = api.Errorf(api.InvalidArgument,
	`a tag is up to 120 letters, digits, "_", "-" and ".", and has no name before it but its template's`)

// parseTags returns each tag once, without the template's name that may be before it.
func (o *order) parseTags(name string, given []string) (tags []string, err error) {
	if len(given) > maxTags {
		return nil, api.Errorf(api.TooLarge, "a call names at most %d tags", maxTags)
	}
	for _, tag := range given {
		if tag = strings.TrimPrefix(tag, name+":"); !tagForm.MatchString(tag) {
			return nil, errBadTag
		}
		if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags, nil
}

func imageNames(name string, tags []string) []string {
	return mapped(tags, func(tag string) string { return name + ":" + tag })
}

func splitImageName(image api.Image) (name, tag string) {
	i := strings.LastIndexByte(image.Image, ':')
	return image.Image[:max(i, 0)], image.Image[i+1:]
}

// buildOf returns the id of a template's build, or for any other image that of its job.
func buildOf(image api.Image) string { return cmp.Or(image.Labels[buildLabel], image.JobID) }

func (o *order) templateOf(s api.Sandbox) string {
	if standard, _ := catalog.NameOf(o.Defaults.Image); s.SnapshotID == "" && s.Image == standard {
		return catalog.BaseTemplate
	}
	return cmp.Or(s.SnapshotID, strings.TrimSuffix(s.Image, catalog.DefaultTag))
}

func (o *order) inImage(name string) api.InProjectImage {
	return api.InProjectImage{InProject: o.inProject(), InImage: api.InImage{Image: name}}
}

// builtImage does not use get_project_image, which would put each miss in the audit trail.
func (o *order) builtImage(ctx context.Context, name string) (api.Image, error) {
	if !strings.Contains(name, ":") || strings.Contains(name, "@") {
		return api.Image{}, errNoTemplate
	}
	all, err := o.builtImages(ctx, name)
	if i := slices.IndexFunc(all, func(image api.Image) bool { return image.Image == name }); i >= 0 {
		return all[i], err
	}
	return api.Image{}, cmp.Or[error](err, errNoTemplate)
}

// builtImages returns all the tags of a name, or of every name if that is empty. The newest comes first.
func (o *order) builtImages(ctx context.Context, name string) ([]api.Image, error) {
	return everyPage(func(page api.Page) (api.List[api.Image], error) {
		request := api.ListProjectImagesRequest{InProject: o.inProject(), Repository: name, Page: page}
		return op.Invoke[api.List[api.Image]](ctx, o.Call, "list_project_images", request)
	})
}

// imagesOf returns the one image that a name with a tag means, or else all of that name.
func (o *order) imagesOf(ctx context.Context, template string) ([]api.Image, error) {
	name, tag, err := o.parseTemplate(template)
	if err != nil {
		return nil, errNoTemplate
	}
	all, err := o.builtImages(ctx, name)
	all = slices.DeleteFunc(all, func(image api.Image) bool { return tag != "" && image.Image != name+":"+tag })
	if err == nil && len(all) == 0 {
		err = errNoTemplate
	}
	return all, err
}

// sizeOf returns what a template's build has asked for its sandboxes, and for those of their snapshots.
func (o *order) sizeOf(ctx context.Context, template string) (api.Resources, error) {
	choice, err := o.Catalog.ResolveTemplate(ctx, o.Project, template)
	if err != nil {
		return api.Resources{}, err
	}
	// The creation itself refuses a snapshot or an image that is none.
	if choice.Snapshot != "" {
		at := api.InSnapshot{InProject: o.inProject(), SnapshotID: choice.Snapshot}
		snapshot, _ := op.Invoke[api.Snapshot](ctx, o.Call, "get_snapshot", at)
		choice.Image = snapshot.Image
	}
	name, _ := catalog.NameOf(choice.Image)
	image, err := o.builtImage(ctx, name)
	if api.CodeOf(err) == api.NotFound {
		return api.Resources{}, nil
	}
	id, _ := parseBuildID(image.Labels[buildLabel]) // not every image is a template
	return o.resourcesOf(id.buildTerms), err
}

type alias struct {
	TemplateID string `json:"templateID"`
	Public     bool   `json:"public"`
}

func (o *order) findAlias(ctx context.Context) (int, any, error) {
	template := o.request.PathValue("alias")
	images, err := o.imagesOf(ctx, template)
	if err == nil {
		name, _ := splitImageName(images[0])
		return http.StatusOK, alias{TemplateID: name}, nil
	} else if api.CodeOf(err) != api.NotFound {
		return 0, nil, err
	}
	if choice, err := o.Catalog.ResolveTemplate(ctx, o.Project, template); err == nil && choice == (catalog.Choice{}) {
		return http.StatusOK, alias{TemplateID: catalog.BaseTemplate}, nil
	}
	snapshots, err := o.snapshotsNamed(ctx, o.ourName(template), "")
	if err == nil && len(snapshots) == 0 {
		err = errNoTemplate
	}
	return http.StatusOK, alias{TemplateID: template}, err
}

type templateInfo struct {
	alias
	BuildID     string     `json:"buildID"`
	BuildStatus string     `json:"buildStatus"`
	Names       []string   `json:"names"`
	Aliases     []string   `json:"aliases"`
	CPUCount    int        `json:"cpuCount"`
	MemoryMB    int        `json:"memoryMB"`
	DiskSizeMB  int64      `json:"diskSizeMB"`
	EnvdVersion string     `json:"envdVersion"`
	CreatedAt   *time.Time `json:"createdAt"`
	UpdatedAt   *time.Time `json:"updatedAt"`
}

// listTemplates describes each by its newest tag.
func (o *order) listTemplates(ctx context.Context) (int, any, error) {
	images, err := o.builtImages(ctx, "")
	if err != nil {
		return 0, nil, err
	}
	usual, err := o.Provisioner.Spec(ctx, o.Project)
	templates, byName := []*templateInfo{}, map[string]*templateInfo{}
	for _, image := range images {
		name, _ := splitImageName(image)
		if byName[name] == nil {
			id, _ := parseBuildID(image.Labels[buildLabel])
			byName[name] = &templateInfo{
				alias: alias{TemplateID: name}, BuildID: buildOf(image), BuildStatus: "ready",
				Names: []string{o.Project + "/" + name}, Aliases: []string{name},
				CPUCount: cmp.Or(id.CPUCount, usual.CPUCount), MemoryMB: cmp.Or(id.MemoryMB, usual.MemoryMB),
				DiskSizeMB: image.SizeBytes >> 20, EnvdVersion: envdVersion, UpdatedAt: image.CreatedAt,
			}
			templates = append(templates, byName[name])
		}
		byName[name].CreatedAt = image.CreatedAt
	}
	return http.StatusOK, templates, err
}

func (o *order) publish(ctx context.Context) (int, any, error) {
	var body struct {
		Public bool `json:"public"`
	}
	if err := decode(o.body, &body); err != nil {
		return 0, nil, err
	} else if body.Public {
		return 0, nil, lacking("public templates",
			`to share one with other projects, use "sublet image export" and "sublet image import"`)
	}
	images, err := o.imagesOf(ctx, o.request.PathValue("template"))
	if err != nil {
		return 0, nil, err
	}
	name, _ := splitImageName(images[0])
	return http.StatusOK, map[string][]string{"names": {o.Project + "/" + name}}, nil
}

// deleteTemplate deletes the snapshots of that name or, if there are none, the images.
func (o *order) deleteTemplate(ctx context.Context) (int, any, error) {
	template := o.request.PathValue("template")
	if found, err := o.deleteSnapshots(ctx, o.ourName(template)); found || err != nil {
		return http.StatusNoContent, nil, err
	}
	images, err := o.imagesOf(ctx, template)
	for i := 0; i < len(images) && err == nil; i++ {
		_, err = op.Invoke[api.Image](ctx, o.Call, "delete_project_image", o.inImage(images[i].Image))
	}
	return http.StatusNoContent, nil, err
}
