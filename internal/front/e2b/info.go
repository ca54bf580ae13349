package e2b

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/op"
)

type info struct {
	handle
	State        api.State         `json:"state"`
	Metadata     map[string]string `json:"metadata"`
	StartedAt    time.Time         `json:"startedAt"`
	EndAt        time.Time         `json:"endAt"`
	CPUCount     int               `json:"cpuCount"`
	MemoryMB     int               `json:"memoryMB"`
	DiskSizeMB   int               `json:"diskSizeMB"`
	Internet     bool              `json:"allowInternetAccess"`
	Network      network           `json:"network"`
	Lifecycle    lifecycle         `json:"lifecycle"`
	VolumeMounts []volumeMount     `json:"volumeMounts"`
}

type lifecycle struct {
	OnTimeout  string `json:"onTimeout"`
	AutoResume bool   `json:"autoResume"`
}

func (o *order) infoOf(s api.Sandbox) info {
	i := info{
		handle: o.identify(s), State: s.State, Metadata: s.Metadata, StartedAt: s.CreatedAt, EndAt: s.TimeoutAt,
		CPUCount: s.CPUCount, MemoryMB: s.MemoryMB, DiskSizeMB: s.DiskMB,
		Internet: s.Network, Network: networkOf(s), Lifecycle: lifecycle{"kill", s.AutoResume},
		VolumeMounts: mapped(s.Mounts, volumeMountOf),
	}
	if s.AutoPause {
		i.Lifecycle.OnTimeout = "pause"
	}
	return i
}

func (o *order) get(ctx context.Context) (int, any, error) {
	s, err := o.live(ctx)
	i := o.infoOf(s)
	i.handle = o.handleOf(s)
	if err == nil {
		i.Network.Rules, err = o.rules(ctx)
	}
	return http.StatusOK, i, err
}

func (o *order) list(ctx context.Context) (int, any, error) {
	query := o.request.URL.Query()
	labels, err := parseLabels(query.Get("metadata"))
	if err != nil {
		return 0, nil, err
	}
	wanted, err := o.filterOf(ctx, query)
	if err != nil {
		return 0, nil, err
	}
	all, err := everyPage(func(page api.Page) (api.List[api.Sandbox], error) {
		return op.Invoke[api.List[api.Sandbox]](ctx, o.Call, "rent_list_sandboxes", api.ListSandboxesRequest{Metadata: labels, Page: page})
	})
	if err != nil {
		return 0, nil, err
	}
	all, follows := slices.DeleteFunc(all, func(s api.Sandbox) bool { return !wanted(s) }), older
	if query.Get("order") == "asc" {
		slices.Reverse(all)
		follows = newer
	}
	all, err = onePage(o, all, func(s api.Sandbox) string { return s.SandboxID }, follows)
	return http.StatusOK, mapped(all, o.infoOf), err
}

// parseLabels reads a query whose names and values the SDK has escaped once more.
func parseLabels(text string) (map[string]string, error) {
	labels := map[string]string{}
	pairs, err := url.ParseQuery(text)
	for escaped := range pairs {
		name, nameErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(pairs.Get(escaped))
		labels[name], err = value, cmp.Or(err, nameErr, valueErr)
	}
	if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "metadata must be pairs such as a=1&b=2, percent-encoded")
	}
	return labels, nil
}

func (o *order) filterOf(ctx context.Context, query url.Values) (wanted func(api.Sandbox) bool, err error) {
	states := strings.FieldsFunc(strings.Join(query["state"], ","), func(c rune) bool { return c == ',' })
	if !strings.Contains(o.request.URL.Path, "/v2/") {
		states = []string{string(api.StateRunning)}
	}
	if slices.ContainsFunc(states, func(state string) bool { return state != string(api.StateRunning) && state != string(api.StatePaused) }) {
		return nil, api.Errorf(api.InvalidArgument, "state must be running or paused")
	}
	var after time.Time
	if text := query.Get("startedAfter"); text != "" {
		if after, err = time.Parse(time.RFC3339, text); err != nil {
			return nil, api.Errorf(api.InvalidArgument, "startedAfter must be a time in RFC 3339")
		}
	}
	template := query.Get("template")
	choice, err := o.Catalog.ResolveTemplate(ctx, o.Project, template)
	image, snapshot := choice.Image, choice.Snapshot
	if snapshot != "" {
		found, _ := o.Catalog.Snapshot(ctx, o.Project, snapshot) // one that is gone still matches by its id
		snapshot = cmp.Or(found.SnapshotID, snapshot)
	}
	if image != "" {
		image, _ = catalog.NameOf(image) // no sandbox has a name that is none
	}
	return func(s api.Sandbox) bool {
		ofTemplate := template == "" || template == o.templateOf(s) || s.SnapshotID == snapshot && (snapshot != "" || s.Image == image)
		return ofTemplate && !s.CreatedAt.Before(after) && (len(states) == 0 || slices.Contains(states, string(s.State)))
	}, err
}
