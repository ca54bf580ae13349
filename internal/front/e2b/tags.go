package e2b

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

type tagInfo struct {
	Tag       string     `json:"tag"`
	BuildID   string     `json:"buildID"`
	CreatedAt *time.Time `json:"createdAt"`
}

func (o *order) listTags(ctx context.Context) (int, any, error) {
	if o.request.PathValue("part") != "tags" {
		return o.refuse(ctx)
	}
	images, err := o.imagesOf(ctx, o.request.PathValue("template"))
	return http.StatusOK, mapped(images, func(image api.Image) tagInfo {
		_, tag := splitImageName(image)
		return tagInfo{tag, buildOf(image), image.CreatedAt}
	}), err
}

// A tagging is the body of a call that changes tags.
type tagging struct {
	// Target is for assigning them, and Name for removing them.
	Target string   `json:"target"`
	Name   string   `json:"name"`
	Tags   []string `json:"tags"`
}

// readTagging returns the template's name, its tag if it has one, and the tags to change.
func (o *order) readTagging() (name, tag string, tags []string, err error) {
	var body tagging
	if err = decode(o.body, &body); err == nil {
		name, tag, err = o.parseTemplate(cmp.Or(body.Target, body.Name))
	}
	if err == nil {
		tags, err = o.parseTags(name, body.Tags)
	}
	if err == nil && len(tags) == 0 {
		err = api.Errorf(api.InvalidArgument, "tags is empty")
	}
	return name, tag, tags, err
}

type assignedTags struct {
	BuildID string   `json:"buildID"`
	Tags    []string `json:"tags"`
}

func (o *order) assignTags(ctx context.Context) (int, any, error) {
	name, tag, tags, err := o.readTagging()
	if err != nil {
		return 0, nil, err
	}
	request := api.TagImageRequest{
		InProjectImage: o.inImage(name + ":" + cmp.Or(tag, defaultTag)), Names: imageNames(name, tags),
	}
	image, err := op.Invoke[api.Image](ctx, o.Call, "tag_project_image", request)
	return http.StatusCreated, assignedTags{buildOf(image), tags}, err
}

// removeTags passes over a tag that the template lacks.
func (o *order) removeTags(ctx context.Context) (int, any, error) {
	name, _, tags, err := o.readTagging()
	if err != nil {
		return 0, nil, err
	}
	images, err := o.imagesOf(ctx, name)
	for _, image := range images {
		if _, tag := splitImageName(image); err == nil && slices.Contains(tags, tag) {
			_, err = op.Invoke[api.Image](ctx, o.Call, "delete_project_image", o.inImage(image.Image))
		}
	}
	return http.StatusNoContent, nil, err
}
