package e2b

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

const (
	filesystemService = "/filesystem.Filesystem/"
	// metadataPrefix starts the names of the attributes that are a file's metadata.
	metadataPrefix = "e2b."
	// deepest is the most levels that an operation lists.
	deepest = 512
)

func (s *server) registerFilesystem(mux *http.ServeMux) {
	unary(s, mux, filesystemService+"Stat", (*visit).stat)
	unary(s, mux, filesystemService+"MakeDir", (*visit).makeDir)
	unary(s, mux, filesystemService+"Move", (*visit).move)
	unary(s, mux, filesystemService+"ListDir", (*visit).listDir)
	unary(s, mux, filesystemService+"Remove", (*visit).remove)
	streamed(s, mux, filesystemService+"WatchDir", (*visit).watchDir)
	handleUnary(s, mux, filesystemService+"CreateWatcher", s.watchers.create)
	handleUnary(s, mux, filesystemService+"GetWatcherEvents", s.watchers.drain)
	handleUnary(s, mux, filesystemService+"RemoveWatcher", s.watchers.remove)
}

type entryInfo struct {
	Name          string            `json:"name"`
	Type          string            `json:"type"`
	Path          string            `json:"path"`
	Size          int64             `json:"size,string"`
	Mode          fs.FileMode       `json:"mode"`
	Permissions   string            `json:"permissions"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  time.Time         `json:"modifiedTime"`
	SymlinkTarget string            `json:"symlinkTarget,omitempty"`
	IsSymlink     bool              `json:"isSymlink,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

var (
	fileTypes = map[string]string{api.TypeFile: "FILE_TYPE_FILE", api.TypeDir: "FILE_TYPE_DIRECTORY", api.TypeSymlink: "FILE_TYPE_SYMLINK"}
	typeBits  = map[string]fs.FileMode{api.TypeDir: fs.ModeDir, api.TypeSymlink: fs.ModeSymlink, api.TypeOther: fs.ModeIrregular}
)

func entryOf(f api.FileInfo) *entryInfo {
	bits, _ := strconv.ParseUint(f.Mode, 8, 12)
	mode := fs.FileMode(bits).Perm()
	return &entryInfo{
		Name: f.Name, Path: f.Path, Size: f.Size, Owner: f.Owner, Group: f.Group, ModifiedTime: f.ModifiedAt, Metadata: metadataOf(f),
		// A link has the type of what it leads to.
		Type: cmp.Or(fileTypes[f.RealType], fileTypes[f.Type], "FILE_TYPE_UNSPECIFIED"), Mode: mode, Permissions: (mode | typeBits[f.Type]).String(),
		IsSymlink: f.Type == api.TypeSymlink, SymlinkTarget: cmp.Or(f.RealPath, f.Target),
	}
}

func metadataOf(f api.FileInfo) map[string]string {
	metadata := map[string]string{}
	for name, value := range f.Attributes {
		if key, theirs := strings.CutPrefix(name, metadataPrefix); theirs {
			metadata[key] = value
		}
	}
	return metadata
}

type pathRequest struct {
	Path  string `json:"path"`
	Depth int    `json:"depth"`
}

type entryReply struct {
	Entry *entryInfo `json:"entry"`
}

func (v *visit) stat(ctx context.Context, r *pathRequest) (entryReply, error) {
	f, err := op.Invoke[api.FileInfo](ctx, v.Call, "stat_file", v.at(r.Path))
	return entryReply{entryOf(f)}, err
}

func (v *visit) makeDir(ctx context.Context, r *pathRequest) (entryReply, error) {
	made, err := op.Invoke[api.MadeFolder](ctx, v.Call, "make_folder", v.at(r.Path))
	if err == nil && !made.Created {
		err = connect.NewError(connect.CodeAlreadyExists, errors.New("the directory exists already"))
	}
	return entryReply{entryOf(made.FileInfo)}, err
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

func (v *visit) move(ctx context.Context, r *moveRequest) (entryReply, error) {
	f, err := op.Invoke[api.FileInfo](ctx, v.Call, "move_file", api.MoveRequest{AtPath: v.at(r.Source), To: fromHome(r.Destination)})
	return entryReply{entryOf(f)}, err
}

type listReply struct {
	Entries []*entryInfo `json:"entries"`
}

func (v *visit) listDir(ctx context.Context, r *pathRequest) (listReply, error) {
	listing, err := op.Invoke[api.Listing](ctx, v.Call, "list_folder", api.ListFolderRequest{AtPath: v.at(r.Path), Depth: min(r.Depth, deepest)})
	return listReply{mapped(listing.Entries, entryOf)}, err
}

func (v *visit) remove(ctx context.Context, r *pathRequest) (nothing, error) {
	if r.Path == "" {
		return nothing{}, api.Errorf(api.InvalidArgument, "path is empty, which would mean the whole home folder")
	}
	_, err := op.Invoke[api.Removed](ctx, v.Call, "remove_file", v.at(r.Path))
	return nothing{}, err
}
