package api

// ListFolderRequest lists what is in a folder.
type ListFolderRequest struct {
	AtPath
	Depth int `json:"depth,omitempty" default:"1" min:"1" max:"512" jsonschema:"How many levels to list."`
}

// A Listing is what is in a folder.
type Listing struct {
	Entries []FileInfo `json:"entries" jsonschema:"The entries by name, each folder followed by what is in it."`
}

// MadeFolder reports a folder that is there now.
type MadeFolder struct {
	FileInfo
	Created bool `json:"created" jsonschema:"False if it was there already."`
}

// MoveRequest gives a file or folder another path.
type MoveRequest struct {
	AtPath
	To string `json:"to" arg:"required" max:"4096" jsonschema:"Its new path, whose parent folders are made. A file that is there is replaced."`
}

// Removed reports a deletion.
type Removed struct {
	Existed bool `json:"existed" jsonschema:"Whether anything was there."`
}

// WatchRequest follows the changes in a folder.
type WatchRequest struct {
	AtPath
	Recursive bool `json:"recursive,omitempty" default:"false" jsonschema:"Also those in the folders below it, new ones included."`
	WithInfo  bool `json:"with_info,omitempty" default:"false" jsonschema:"Describe the file that each change is about, if it is still there."`
}

// The names of the events in a watch. The data of each is a [Change], which for the first is empty.
const (
	EventWatching = "watching"
	EventChange   = "change"
)

// The kinds of a [Change]. A rename is one of the old name, and then the creation of the new.
const (
	ChangeCreate = "create"
	ChangeWrite  = "write"
	ChangeRemove = "remove"
	ChangeRename = "rename"
	ChangeChmod  = "chmod"
)

// A Change is one thing that has happened in a folder.
type Change struct {
	Kind string `json:"kind,omitempty"`
	// Name is relative to the folder.
	Name string    `json:"name,omitempty"`
	Info *FileInfo `json:"info,omitempty"`
}
