package api

import "time"

// Resources are what one sandbox may use. In a request, those left out are the server's defaults.
type Resources struct {
	CPUCount     int `json:"cpu_count,omitempty" min:"1" max:"4096" brief:"Processors." jsonschema:"Processors' worth of time that its commands get. Default: see limits in executor_sandbox."`
	MemoryMB     int `json:"memory_mb,omitempty" min:"32" max:"16777216" brief:"Memory in MiB." jsonschema:"Memory for its commands together, in MiB. Default: see limits in executor_sandbox."`
	DiskMB       int `json:"disk_mb,omitempty" min:"8" max:"8388608" brief:"Disk in MiB." jsonschema:"Disk for all its files outside a workspace, in MiB. Default: see limits in executor_sandbox."`
	MaxProcesses int `json:"max_processes,omitempty" min:"8" max:"1000000" brief:"Processes and threads." jsonschema:"Processes and threads that it may have at once. Default: see limits in executor_sandbox."`
}

// A Limit names one of the [Resources], or another bound that a sandbox can reach.
type Limit string

// The limits.
const (
	LimitCPU       Limit = "cpu_count"
	LimitMemory    Limit = "memory_mb"
	LimitDisk      Limit = "disk_mb"
	LimitProcesses Limit = "max_processes"
	// LimitWorkspace is the project's limit on the size of each workspace.
	LimitWorkspace Limit = "workspace_mb"
	// LimitHostDisk is the server's own disk: it reached its floor, or had no room for files or output.
	LimitHostDisk Limit = "host_disk"
)

// Usage is what a sandbox uses. A figure is absent where the server cannot measure it.
type Usage struct {
	CPUSeconds      *float64 `json:"cpu_seconds,omitempty" jsonschema:"Processor time that its commands have used."`
	MemoryBytes     *int64   `json:"memory_bytes,omitempty" jsonschema:"Memory in use, without the cached files that can be dropped."`
	CachedBytes     *int64   `json:"cached_bytes,omitempty" jsonschema:"Memory that holds those cached files."`
	PeakMemoryBytes *int64   `json:"peak_memory_bytes,omitempty" jsonschema:"The most memory that it has had, with cached files."`
	DiskBytes       *int64   `json:"disk_bytes,omitempty" jsonschema:"Disk that its files outside a workspace take."`
	Processes       *int64   `json:"processes,omitempty" jsonschema:"Processes and threads."`
}

// UsageHistoryRequest selects a part of what a sandbox has used.
type UsageHistoryRequest struct {
	InSandbox
	Since time.Time `json:"since,omitzero" max:"64" jsonschema:"Only samples from this time on, in RFC 3339. Default: from the oldest."`
	Until time.Time `json:"until,omitzero" max:"64" jsonschema:"Only samples up to this time. Default: up to now."`
}

// A Sample is what a sandbox used at one moment.
type Sample struct {
	Time       time.Time `json:"time" jsonschema:"The moment, to the second."`
	CPUPercent float64   `json:"cpu_percent" jsonschema:"The part of its cpu_count that it has used since the sample before."`
	Usage
}

// A UsageHistory is a sandbox's samples, and the limits to set them against.
type UsageHistory struct {
	Resources
	Samples []Sample `json:"samples" jsonschema:"The samples, oldest first."`
}
