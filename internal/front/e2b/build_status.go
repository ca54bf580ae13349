package e2b

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

// maxBuildLogBytes bounds what each poll reads, which starts at the log's beginning since the SDK counts entries.
const maxBuildLogBytes = 2 << 20

type buildInfo struct {
	TemplateID string       `json:"templateID"`
	BuildID    string       `json:"buildID"`
	Status     string       `json:"status"`
	Entries    []logEntry   `json:"logEntries"`
	Logs       [0]string    `json:"logs"`
	Reason     *buildReason `json:"reason,omitempty"`
}

type buildReason struct {
	Message string     `json:"message"`
	Step    string     `json:"step"`
	Entries []logEntry `json:"logEntries"`
}

func (o *order) buildStatus(ctx context.Context) (int, any, error) {
	offset, err := strconv.ParseUint(cmp.Or(o.request.URL.Query().Get("logsOffset"), "0"), 10, 31)
	if err != nil {
		return 0, nil, api.Errorf(api.InvalidArgument, "logsOffset must be a whole number that is not negative")
	}
	job, err := o.jobOfBuild(ctx)
	if err != nil {
		return 0, nil, err
	}
	lines := linesOf(job)
	unread := lines[min(int(offset), len(lines)):]
	// The log has no times, and a client that polls learns of each line within a moment.
	entryOf := func(line string) logEntry { return buildEntry(*cmp.Or(job.EndedAt, new(time.Now().UTC())), line) }
	info := buildInfo{
		TemplateID: o.request.PathValue("template"), BuildID: o.request.PathValue("build"), Status: "building",
		Entries: mapped(unread[:min(len(unread), maxLogEntries)], entryOf),
	}
	switch {
	case job.EndedAt == nil:
	case job.Build.ImageID != "":
		info.Status = "ready"
	default:
		const lastLines = 20
		steps, _ := strconv.Atoi(job.Metadata[stepsLabel])
		info.Status = "error"
		info.Reason = &buildReason{
			Step: stepAt(job.Build.FailedLine, steps), Entries: mapped(lines[max(0, len(lines)-lastLines):], entryOf),
		}
		cause := cmp.Or(namesLine.ReplaceAllString(job.Detail, ""), string(job.Reason))
		for _, entry := range info.Reason.Entries {
			if strings.HasSuffix(entry.Message, startFailed) || entry.Message == neverReady {
				cause = entry.Message
			}
		}
		info.Reason.Message = "the build has failed at the step " + info.Reason.Step + ": " + cause
	}
	return http.StatusOK, info, nil
}

// namesLine matches where a failure names a line of the Dockerfile, which the SDK's user has never seen.
var namesLine = regexp.MustCompile(`^line \d+ of the Dockerfile: `)

func (o *order) jobOfBuild(ctx context.Context) (api.Job, error) {
	id, err := parseBuildID(o.request.PathValue("build"))
	if err != nil {
		return api.Job{}, err
	}
	search := api.ListJobsRequest{InProject: o.inProject(), Metadata: map[string]string{buildLabel: id.unique}}
	found, err := op.Invoke[api.List[api.JobSummary]](ctx, o.Call, "list_jobs", search)
	if err != nil {
		return api.Job{}, err
	} else if len(found.Data) == 0 || found.Data[0].Build == nil {
		return api.Job{}, errNoBuild
	}
	request := api.GetJobRequest{InJob: api.InJob{InProject: o.inProject(), JobID: found.Data[0].JobID}}
	request.MaxBytes = maxBuildLogBytes
	return op.Invoke[api.Job](ctx, o.Call, "executor_job", request)
}

// linesOf returns the lines of a job's output that will not change.
func linesOf(job api.Job) []string {
	lines := strings.Split(job.Output, "\n")
	if last := len(lines) - 1; lines[last] == "" || job.EndedAt == nil || job.More {
		lines = lines[:last]
	}
	if job.More && job.EndedAt != nil {
		lines = append(lines, `[Much is left out here; "sublet job logs `+job.JobID+`" shows it.]`)
		lines = append(lines, strings.Split(strings.TrimSuffix(job.Tail, "\n"), "\n")...)
	}
	return lines
}

// ownHeading matches the headings of the instructions that only the translation has.
var ownHeading = regexp.MustCompile(
	`^\[\d+/\d+\] (SHELL |LABEL |ARG |ENTRYPOINT |HEALTHCHECK |RUN --mount|RUN \["/bin/sh","-c","(set|eval) )`)

func buildEntry(at time.Time, line string) logEntry {
	entry := logEntry{Timestamp: at, Level: "info", Message: line, Fields: map[string]string{}}
	if ownHeading.MatchString(line) {
		entry.Level = "debug"
	}
	return entry
}
