package api

import "time"

// MaxDockerfileBytes bounds a Dockerfile.
const MaxDockerfileBytes = 1 << 20

// BuildImageRequest starts a job that builds an image.
type BuildImageRequest struct {
	InProject
	Names         []string          `json:"names" arg:"required" max:"32" entry:"255" jsonschema:"The image's names in the project, such as tools:1. Each is taken from any image that has it."`
	Dockerfile    string            `json:"dockerfile" arg:"required,content" max:"1048576" jsonschema:"The text of the Dockerfile."`
	Context       string            `json:"context,omitempty" max:"128" jsonschema:"The key of the build context that COPY and ADD read. Default: an empty one."`
	Contexts      map[string]string `json:"contexts,omitempty" max:"256" entry:"256" jsonschema:"The keys of more contexts, by the name that COPY --from gives them. Default: none."`
	BuildArgs     map[string]string `json:"build_args,omitempty" arg:"content" max:"256" entry:"131000" jsonschema:"Values for ARG. They can end up in the image, so none may be a secret. Default: none."`
	Secrets       map[string]string `json:"secrets,omitempty" max:"64" entry:"400" jsonschema:"References such as vault://service/key, by the id that RUN --mount=type=secret gives them. Default: none."`
	Target        string            `json:"target,omitempty" max:"128" jsonschema:"The stage to build. Default: the last."`
	NoCache       bool              `json:"no_cache,omitempty" default:"false" jsonschema:"Run every step, even one that is cached."`
	RerunFromLine int               `json:"rerun_from_line,omitempty" min:"1" max:"1048576" jsonschema:"Like no_cache, for the steps from this line of the Dockerfile on. Default: none."`
	Timeout       int               `json:"timeout,omitempty" default:"3600" min:"1" max:"86400" jsonschema:"Seconds after which the build is ended."`
	Metadata      map[string]string `json:"metadata,omitempty" max:"64" entry:"1024" jsonschema:"Labels by which to find its job later. Default: none."`
	Network       *bool             `json:"network,omitempty" jsonschema:"Let its steps reach the hosts that the project allows, which consumes one network.egress. Default: true if the project has that grant."`
	Isolation     Isolation         `json:"isolation,omitempty" enum:"bubblewrap,gvisor" jsonschema:"The isolation of its RUN steps. Default: the stronger of the project's default and its min_isolation, or else bubblewrap."`
	Narrowing
	Resources
	JobView
	Repeatable
}

// A Build is what a job builds.
type Build struct {
	Names []string `json:"names" jsonschema:"The image's names."`
	// These are set at its end.
	ImageID    string `json:"image_id,omitempty" jsonschema:"The id of the image, once it is built."`
	FailedLine int    `json:"failed_line,omitempty" jsonschema:"The line of the Dockerfile at which it has failed."`
}

// InBuildContext addresses a build context.
type InBuildContext struct {
	InProject
	Key string `json:"key" arg:"required" max:"128" jsonschema:"A name that you choose for these very files, such as a hash of them."`
}

// A BuildContext is the files that a build can copy from.
type BuildContext struct {
	Key       string    `json:"key" jsonschema:"Pass this as context."`
	SizeBytes int64     `json:"size_bytes" jsonschema:"Disk that its files take."`
	ExpiresAt time.Time `json:"expires_at" jsonschema:"When it is deleted, unless it is used again. It goes sooner if the project needs the disk."`
}

// ClearedCache reports that a project's build cache is being deleted.
type ClearedCache struct {
	FreedBytes int64 `json:"freed_bytes" jsonschema:"Disk that no longer counts toward the project's limit."`
}

// InProjectImage addresses an image that a project has built.
type InProjectImage struct {
	InProject
	InImage
}

// ListProjectImagesRequest finds the images that a project has built.
type ListProjectImagesRequest struct {
	InProject
	Repository string `json:"repository,omitempty" max:"255" jsonschema:"Only the tags of this name, such as tools for tools:1. Default: all."`
	Page
}

// TagImageRequest gives a project's image more names.
type TagImageRequest struct {
	InProjectImage
	Names []string `json:"names" arg:"required" max:"32" entry:"255" jsonschema:"The names to add. Each is taken from any image that has it."`
}
