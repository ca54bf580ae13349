package api

import "time"

// EntrypointLabel with the value true makes an image's sandboxes start its ENTRYPOINT and CMD by default.
const EntrypointLabel = "sublet.entrypoint"

// An Image is a container image on the server's machine, or one that a project has built.
type Image struct {
	Image     string            `json:"image" jsonschema:"Its name, to pass as image."`
	Ready     bool              `json:"ready" jsonschema:"False while it is being pulled."`
	ImageID   string            `json:"image_id,omitempty" jsonschema:"A digest that stands for its content."`
	Digest    string            `json:"digest,omitempty" jsonschema:"The digest by which its registry or its archive knew it."`
	SizeBytes int64             `json:"size_bytes,omitempty" jsonschema:"Disk that its files take, with those that it shares with other images."`
	CreatedAt *time.Time        `json:"created_at,omitempty" jsonschema:"When it was pulled, imported or built."`
	ProjectID string            `json:"project_id,omitempty" jsonschema:"The project that has built it. Absent for one of the machine."`
	Labels    map[string]string `json:"labels,omitempty" jsonschema:"The labels of one that a project has built."`
	JobID     string            `json:"job_id,omitempty" jsonschema:"The job that has built it."`

	ReceivedBytes int64 `json:"received_bytes,omitempty" jsonschema:"How much of a pull has arrived."`
	TotalBytes    int64 `json:"total_bytes,omitempty" jsonschema:"How much that is in all, once it is known."`
}

// InImage addresses an image.
type InImage struct {
	Image string `json:"image" arg:"required" max:"255" jsonschema:"The image, such as python:3.12."`
}

// AwaitImageRequest addresses an image that may be on its way.
type AwaitImageRequest struct {
	InImage
	WaitMS int `json:"wait_ms,omitempty" default:"0" min:"0" max:"120000" jsonschema:"Milliseconds to wait for a pull to end. It goes on if they pass."`
}

// ImportImageRequest adds the images of an archive.
type ImportImageRequest struct {
	Image string `json:"image,omitempty" max:"255" jsonschema:"The name to give the archive's one image. Default: the names in the archive."`
}
