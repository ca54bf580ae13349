package api

import "time"

// AtPath addresses a file or folder in a sandbox.
type AtPath struct {
	InSandbox
	Path string `json:"path" arg:"required" max:"4096" brief:"Absolute, or from /work." jsonschema:"A path in the sandbox. A relative one starts at the sandbox's cwd, as a rule /work, and ~ is the user's home."`
	User string `json:"user,omitempty" max:"64" brief:"The account." jsonschema:"The account whose permissions apply, such as user or root. Default: the sandbox's user."`
	Sudo bool   `json:"sudo,omitempty" default:"false" brief:"Use root's permissions." jsonschema:"Have root's permissions where the sandbox has sudo, while what is made still belongs to user."`
}

// DownloadFileRequest gets a whole file as the body of the reply.
type DownloadFileRequest struct {
	AtPath
	Mask bool `json:"mask,omitempty" default:"false" jsonschema:"Replace the secrets that the sandbox was given by their marks, unless the file is binary: has a NUL in its first 8 KiB."`
}

// LinkChoice says what a download does if its path is a link.
type LinkChoice struct {
	NoFollow bool `json:"no_follow,omitempty" default:"false" jsonschema:"If path is a link, and does not end in a slash, get the link and not what it leads to."`
}

// DownloadArchiveRequest gets a folder, a file or a link as a tar archive.
type DownloadArchiveRequest struct {
	AtPath
	LinkChoice
}

// ReadFileRequest reads a part of a file.
type ReadFileRequest struct {
	AtPath
	Encoding  string `json:"encoding,omitempty" enum:"utf-8,base64" brief:"base64 gives exact bytes, also of a picture." jsonschema:"The encoding of the reply. Default: utf-8 if the bytes are valid text, else base64."`
	Offset    int64  `json:"offset,omitempty" default:"0" min:"0" brief:"Byte offset: the last next_offset." jsonschema:"Byte offset to read from: the next_offset of the previous reply."`
	StartLine int    `json:"start_line,omitempty" min:"0" max:"1000000000" brief:"First line, from 1." jsonschema:"The first line to read, counted from 1, in place of offset. Default: 1."`
	EndLine   int    `json:"end_line,omitempty" min:"0" max:"1000000000" brief:"Last line." jsonschema:"The last line to read. Default: as many as fit in max_bytes."`
	Bounded
}

// FileContent is a part of a file.
type FileContent struct {
	Path       string `json:"path" jsonschema:"The absolute path."`
	Size       int64  `json:"size" jsonschema:"The size of the whole file in bytes."`
	Content    string `json:"content" jsonschema:"The bytes from offset on."`
	Encoding   string `json:"encoding" jsonschema:"utf-8 or base64. Over MCP it is image for a picture, which comes as an image block and leaves content empty."`
	More       bool   `json:"more" jsonschema:"Whether the file, or the range of lines that was asked for, goes on after next_offset."`
	NextOffset int64  `json:"next_offset" jsonschema:"Pass as offset to read on."`
	StartLine  int    `json:"start_line,omitempty" jsonschema:"The number of the first line of content, if lines were asked for."`
	EndLine    int    `json:"end_line,omitempty" jsonschema:"The number of its last line. Absent unless it has whole lines that were asked for."`
	Lossy      bool   `json:"lossy,omitempty" jsonschema:"Whether a NUL or an invalid byte was replaced. Read as base64 for the exact bytes."`
	Masked     bool   `json:"masked,omitempty" jsonschema:"Whether a secret was replaced by its mark. The file holds the value, so change it with rent_edit_file."`
	Note       string `json:"note,omitempty" jsonschema:"What to do next, or how to get what this reply lacks."`
}

// UploadFileRequest writes a file from the body of the request.
type UploadFileRequest struct {
	AtPath
	Mode       string            `json:"mode,omitempty" max:"8" brief:"Octal, such as 0755." jsonschema:"Permissions as octal text, such as \"0755\". Default: those of the existing file, or 0644."`
	Attributes map[string]string `json:"attributes,omitempty" max:"64" entry:"4096" brief:"Extended attributes." jsonschema:"Extended attributes to set, each named without its user. prefix. Default: none."`
}

// WriteFileRequest writes a whole file.
type WriteFileRequest struct {
	UploadFileRequest
	Content  string `json:"content" arg:"required,empty,content" max:"25165824" brief:"The whole content." jsonschema:"The whole new content, which may be empty."`
	Encoding string `json:"encoding,omitempty" default:"utf-8" enum:"utf-8,base64" brief:"Of content." jsonschema:"The encoding of content."`
}

// The types of a [FileInfo].
const (
	TypeFile    = "file"
	TypeDir     = "dir"
	TypeSymlink = "symlink"
	TypeOther   = "other"
)

// FileInfo describes a file, a folder or a link.
type FileInfo struct {
	Name       string            `json:"name" jsonschema:"The last element of the path."`
	Path       string            `json:"path" jsonschema:"The absolute path."`
	Type       string            `json:"type" jsonschema:"file, dir, symlink or other."`
	Size       int64             `json:"size" jsonschema:"The size in bytes."`
	Mode       string            `json:"mode" jsonschema:"Permissions as octal text, such as 0644."`
	ModifiedAt time.Time         `json:"modified_at" jsonschema:"When it was last written."`
	Owner      string            `json:"owner,omitempty" jsonschema:"Its account, by name if that has one. A write does not tell."`
	Group      string            `json:"group,omitempty" jsonschema:"Its group, likewise."`
	UID        *int              `json:"uid,omitempty" jsonschema:"Its account's number, wherever owner is told."`
	GID        *int              `json:"gid,omitempty" jsonschema:"Its group's, likewise."`
	AccessedAt time.Time         `json:"accessed_at,omitzero" jsonschema:"When it was last read, as far as the file system records that."`
	ChangedAt  time.Time         `json:"changed_at,omitzero" jsonschema:"When its content or its metadata last changed."`
	Attributes map[string]string `json:"attributes,omitempty" jsonschema:"Its extended attributes that start with user., without that."`
	Target     string            `json:"target,omitempty" jsonschema:"What a link says."`
	RealPath   string            `json:"real_path,omitempty" jsonschema:"Where a link leads in the end. Absent if that is nowhere."`
	RealType   string            `json:"real_type,omitempty" jsonschema:"The type of what is there."`
}

// EditFileRequest replaces text in a file.
type EditFileRequest struct {
	AtPath
	Old        string `json:"old" arg:"content" max:"1048576" brief:"The exact text to replace." jsonschema:"The exact text to replace, with its white space and line endings. Give this or edits."`
	New        string `json:"new" arg:"empty,content" max:"1048576" brief:"Its replacement." jsonschema:"The text to put there. Empty deletes old. Give this or edits."`
	ReplaceAll bool   `json:"replace_all,omitempty" default:"false" brief:"Replace every occurrence." jsonschema:"Replace every occurrence. Otherwise old must occur exactly once."`
	Edits      []Edit `json:"edits,omitempty" arg:"content" max:"100" brief:"In place of old and new: several, made in order, all or none." jsonschema:"Several edits, each made in the result of those before it. If one is refused, none is made. Their texts hold at most 2 MiB in all. Give this or old and new."`
}

// An Edit is one of several replacements in a file.
type Edit struct {
	Old        string `json:"old" arg:"required,content" max:"1048576" brief:"As above." jsonschema:"The exact text to replace."`
	New        string `json:"new" arg:"required,empty,content" max:"1048576" brief:"As above." jsonschema:"The text to put there."`
	ReplaceAll bool   `json:"replace_all,omitempty" default:"false" brief:"As above." jsonschema:"Replace every occurrence."`
}

// Edited reports an edit.
type Edited struct {
	Path     string `json:"path" jsonschema:"The absolute path."`
	Size     int64  `json:"size" jsonschema:"The new size in bytes."`
	Replaced int    `json:"replaced" jsonschema:"How many occurrences were replaced."`
}

// Unpacked reports what a tar archive held.
type Unpacked struct {
	Path    string `json:"path" jsonschema:"The folder that it was unpacked in."`
	Entries int    `json:"entries" jsonschema:"Files, folders and links that were written."`
	Bytes   int64  `json:"bytes" jsonschema:"Bytes of file content that were written."`
}
