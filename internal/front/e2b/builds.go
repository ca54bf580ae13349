package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/op"
)

var buildRoutes = family{
	"POST /v3/templates":                              (*order).requestBuild,
	"GET /templates/{template}/files/{hash}":          (*order).findFiles,
	"POST /templates/{template}/builds/{build}":       (*order).startBuild,
	"GET /templates/{template}/builds/{build}/status": (*order).buildStatus,
}

// A buildID carries what the SDK asks for in one call to the later one that starts the build.
// So nothing is stored for a build that never starts, and any node can start it.
type buildID struct {
	unique string
	buildTerms
}

type buildTerms struct {
	// Tags is empty for the default one.
	Tags     []string `json:"t,omitempty"`
	CPUCount int      `json:"c,omitempty"`
	MemoryMB int      `json:"m,omitempty"`
}

func (id buildID) String() string {
	terms, _ := json.Marshal(id.buildTerms) // which cannot fail for these types
	if string(terms) == "{}" {
		return id.unique
	}
	return id.unique + "-" + base64.RawURLEncoding.EncodeToString(terms)
}

var uniqueForm = regexp.MustCompile(`^[a-z2-7]{26}$`)

var errNoBuild = api.Errorf(api.NotFound, "the build was not found: it has not been started, or its record has expired")

func parseBuildID(text string) (id buildID, err error) {
	unique, encoded, hasTerms := strings.Cut(text, "-")
	terms, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || !uniqueForm.MatchString(unique) || hasTerms && json.Unmarshal(terms, &id.buildTerms) != nil {
		return buildID{}, errNoBuild
	}
	id.unique = unique
	return id, nil
}

func (t buildTerms) tags() []string {
	if len(t.Tags) == 0 {
		return []string{defaultTag}
	}
	return t.Tags
}

// resourcesOf leaves out what the server cannot enforce, and would refuse. Older SDKs always ask for both.
func (o *order) resourcesOf(t buildTerms) (r api.Resources) {
	if slices.Contains(o.Provisioner.Enforced(), api.LimitCPU) {
		r.CPUCount = t.CPUCount
	}
	if slices.Contains(o.Provisioner.Enforced(), api.LimitMemory) {
		r.MemoryMB = t.MemoryMB
	}
	return r
}

type requestedBuild struct {
	TemplateID string   `json:"templateID"`
	BuildID    string   `json:"buildID"`
	Names      []string `json:"names"`
	Aliases    []string `json:"aliases"`
	Tags       []string `json:"tags"`
	Public     bool     `json:"public"`
}

// reservedNames would be taken for a part of a route, or for the project's default image or the host's.
var reservedNames = []string{"aliases", "tags", catalog.BaseTemplate, image.Host}

func (o *order) requestBuild(ctx context.Context) (int, any, error) {
	var body struct {
		Name     string   `json:"name"`
		Alias    string   `json:"alias"`
		Tags     []string `json:"tags"`
		CPUCount int      `json:"cpuCount"`
		MemoryMB int      `json:"memoryMB"`
	}
	if err := decode(o.body, &body); err != nil {
		return 0, nil, err
	}
	name, tag, err := o.parseTemplate(cmp.Or(body.Name, body.Alias))
	if err != nil {
		return 0, nil, err
	}
	if tag != "" {
		body.Tags = append(body.Tags, tag)
	}
	id := buildID{strings.ToLower(rand.Text()[:26]), buildTerms{CPUCount: body.CPUCount, MemoryMB: body.MemoryMB}}
	if id.Tags, err = o.parseTags(name, body.Tags); err != nil {
		return 0, nil, err
	}
	// A snapshot comes first wherever a template is named.
	snapshots, err := o.snapshotsNamed(ctx, name, "")
	if err == nil && (len(snapshots) > 0 || slices.Contains(reservedNames, name)) {
		err = api.Errorf(api.Conflict, "the name %s is taken, by a snapshot or by Sublet; choose another", name)
	}
	return http.StatusAccepted, requestedBuild{
		TemplateID: name, BuildID: id.String(), Names: []string{o.Project + "/" + name}, Aliases: []string{name},
		Tags: id.tags(),
	}, err
}

// stepsLabel is a label of a build's job, beside [buildLabel].
const stepsLabel = "e2b.steps"

func (o *order) startBuild(ctx context.Context) (int, any, error) {
	var d definition
	name, _, nameErr := o.parseTemplate(o.request.PathValue("template"))
	id, idErr := parseBuildID(o.request.PathValue("build"))
	if err := cmp.Or(nameErr, idErr, decode(o.body, &d)); err != nil {
		return 0, nil, err
	}
	base, err := o.baseOf(ctx, d)
	if err != nil {
		return 0, nil, err
	}
	request, err := translate(d, base, id)
	if err != nil {
		return 0, nil, err
	}
	request.InProject, request.Names = o.inProject(), imageNames(name, id.tags())
	request.Resources = o.resourcesOf(id.buildTerms)
	request.Metadata = map[string]string{buildLabel: id.unique, stepsLabel: strconv.Itoa(len(d.Steps))}
	request.IdempotencyKey = buildLabel + "." + id.unique
	_, err = op.Invoke[api.Job](ctx, o.Call, "build_image", request)
	return http.StatusAccepted, nil, err
}

// theirBaseImage is the SDK's default, which stands for the project's.
const theirBaseImage = "e2bdev/base"

// baseOf returns the image that a template starts from, with its labels if the project has built it.
func (o *order) baseOf(ctx context.Context, d definition) (api.Image, error) {
	if len(d.Registry) > 0 && string(d.Registry) != "null" {
		return api.Image{}, lacking("registry logins in a template",
			`have the operator fetch the image with "sublet image pull", and leave the credentials out`)
	}
	name := d.FromImage
	if d.FromTemplate != "" {
		choice, err := o.Catalog.ResolveTemplate(ctx, o.Project, d.FromTemplate)
		if err == nil && choice.Snapshot != "" {
			err = api.Errorf(api.InvalidArgument,
				"fromTemplate names no template that was built; a snapshot is no base")
		}
		if err != nil {
			return api.Image{}, err
		}
		name = choice.Image
	}
	if name == "" || strings.TrimSuffix(name, ":latest") == theirBaseImage {
		name = o.Defaults.Image
	}
	name, err := catalog.NameOf(name)
	if err != nil {
		return api.Image{}, err
	}
	built, err := o.builtImage(ctx, name)
	if api.CodeOf(err) == api.NotFound {
		return api.Image{Image: name}, nil
	}
	return built, err
}
