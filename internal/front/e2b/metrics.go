package e2b

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	MemCache      int64     `json:"memCache"`
	DiskUsed      int64     `json:"diskUsed"`
	DiskTotal     int64     `json:"diskTotal"`
}

func (o *order) metrics(ctx context.Context) (int, any, error) {
	request := api.UsageHistoryRequest{InSandbox: o.InSandbox}
	for name, into := range map[string]*time.Time{"start": &request.Since, "end": &request.Until} {
		if text := o.request.URL.Query().Get(name); text != "" {
			unix, err := strconv.ParseUint(text, 10, 36)
			if err != nil {
				return 0, nil, api.Errorf(api.InvalidArgument, "%s must be a time in seconds since 1970", name)
			}
			*into = time.Unix(int64(unix), 0).UTC()
		}
	}
	h, err := op.Invoke[api.UsageHistory](ctx, o.Call, "get_usage_history", request)
	known := func(figure *int64) int64 { return *cmp.Or(figure, new(int64)) }
	return http.StatusOK, mapped(h.Samples, func(s api.Sample) metric {
		return metric{
			Timestamp: s.Time, TimestampUnix: s.Time.Unix(), CPUCount: h.CPUCount, CPUUsedPct: s.CPUPercent,
			MemUsed: known(s.MemoryBytes), MemTotal: int64(h.MemoryMB) << 20, MemCache: known(s.CachedBytes), DiskUsed: known(s.DiskBytes), DiskTotal: int64(h.DiskMB) << 20,
		}
	}), err
}
