// Package api holds the requests and results of Sublet's operations.
//
// The same types are an MCP tool's arguments, a REST route's fields and an
// OpenAPI schema, so their struct tags are part of the interface:
//
//	jsonschema  what the field means, with its unit
//	brief       the same in a few words, which a model gets in its place
//	default     the value of an absent argument
//	min, max    bounds: of a number, of a string's bytes, of a collection's entries
//	entry       the most bytes in one entry of a collection
//	enum        the allowed values, separated by commas
//	arg         required: it must be present
//	            empty: "" or [] is a value, not an absence
//	            content: it may hold a NUL, and the audit trail leaves it out
//	            inherited: the project's default comes before the tag's
package api

// Page selects a part of a list.
type Page struct {
	Limit  int    `json:"limit,omitempty" default:"100" min:"1" max:"1000" brief:"Most entries." jsonschema:"Most entries to return."`
	Cursor string `json:"cursor,omitempty" max:"128" brief:"The last next_cursor." jsonschema:"The next_cursor of the previous page. Default: start at the newest entry."`
}

// SetCursor selects the page that a [List.NextCursor] leads to. By it, one function can page through any list.
func (p *Page) SetCursor(cursor string) { p.Cursor = cursor }

// List is one page of results, newest first.
type List[T any] struct {
	Data       []T     `json:"data" jsonschema:"The entries, newest first."`
	NextCursor *string `json:"next_cursor" jsonschema:"Pass as cursor for the next page. Null on the last page."`
}

// Repeatable makes a call safe to send again.
type Repeatable struct {
	IdempotencyKey string `json:"idempotency_key,omitempty" max:"255" brief:"Any unique text. Makes a retry safe." jsonschema:"Any unique text. For 24 hours, the same call with the same key returns the first call's object and starts nothing. Default: every call is new."`
}

// InProject addresses a project.
type InProject struct {
	ProjectID string `json:"project_id" arg:"required" max:"64" brief:"The project." jsonschema:"The project. A project's token can name only its own, which is what a tool takes if this is left out."`
}

// ListInProjectRequest lists things of a project.
type ListInProjectRequest struct {
	InProject
	Page
}

// StopRequest stops the server.
type StopRequest struct {
	All bool `json:"all,omitempty" default:"false" jsonschema:"Also end every sandbox and job. Otherwise they run on, and the next server adopts them."`
}

// Stopped counts what a stop ended.
type Stopped struct {
	Sandboxes int `json:"sandboxes" jsonschema:"Sandboxes that were ended."`
	Jobs      int `json:"jobs" jsonschema:"Jobs that were cancelled."`
}

// The encodings of bytes in a request or a result.
const (
	UTF8   = "utf-8"
	Base64 = "base64"
	// Picture is that of a file which MCP has sent as an image block, and not as content.
	Picture = "image"
)
