package e2b

import (
	"context"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

type watchRequest struct {
	Path         string `json:"path"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
}

// A watchReply has exactly one field set.
type watchReply struct {
	Start      *nothing `json:"start,omitempty"`
	Filesystem *change  `json:"filesystem,omitempty"`
	Keepalive  *nothing `json:"keepalive,omitempty"`
}

type change struct {
	Name  string     `json:"name"`
	Type  string     `json:"type"`
	Entry *entryInfo `json:"entry,omitempty"`
}

func (v *visit) watchDir(ctx context.Context, r *watchRequest, send func(*watchReply) error) error {
	call := v.streaming(stream{event: func(name string, data any) error {
		switch ours, _ := data.(api.Change); name {
		case api.EventWatching:
			return send(&watchReply{Start: &nothing{}})
		case api.EventChange:
			theirs := &change{Name: ours.Name, Type: "EVENT_TYPE_" + strings.ToUpper(ours.Kind)}
			if ours.Info != nil {
				theirs.Entry = entryOf(*ours.Info)
			}
			return send(&watchReply{Filesystem: theirs})
		}
		return send(&watchReply{Keepalive: &nothing{}})
	}})
	_, err := op.Invoke[struct{}](ctx, call, "watch_folder", api.WatchRequest{AtPath: v.at(r.Path), Recursive: r.Recursive, WithInfo: r.IncludeEntry})
	return err
}
