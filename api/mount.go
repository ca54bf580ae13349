package api

// A Mount puts one more workspace in a sandbox or a job, beside the one at /work.
type Mount struct {
	Workspace string `json:"workspace" arg:"required" max:"64" jsonschema:"Its name."`
	Path      string `json:"path" arg:"required" max:"4096" brief:"An absolute path." jsonschema:"Its absolute path inside."`
	ReadOnly  bool   `json:"read_only,omitempty" default:"false" brief:"Refuse writes." jsonschema:"Whether writes fail."`
}
