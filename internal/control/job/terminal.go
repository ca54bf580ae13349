package job

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/process"
)

const (
	// resizeWait is how long a resize waits for a queued job to start.
	resizeWait = 30 * time.Second
	// endWait is how long the news of a job's end may lag behind the closing of its terminal.
	endWait = 250 * time.Millisecond
)

// Terminal returns the command of a job that has a terminal.
func (s *Service) Terminal(ctx context.Context, at api.InJob) (*process.Process, error) {
	j, err := s.findWithTerminal(ctx, at)
	if err != nil {
		return nil, err
	}
	return j.process, nil
}

// Resize changes the size of a job's terminal. A job that has ended stays as it is.
func (s *Service) Resize(ctx context.Context, r api.ResizeJobRequest) (api.JobSummary, error) {
	j, err := s.findWithTerminal(ctx, r.InJob)
	if err != nil {
		return api.JobSummary{}, err
	}
	waiting, cancel := context.WithTimeout(ctx, resizeWait)
	defer cancel()
	err = j.process.Resize(waiting, r.TerminalSize)
	switch {
	case err == nil || j.process.Wait(ctx, endWait):
		return summarize(j.Record()), nil
	case waiting.Err() != nil:
		return api.JobSummary{}, &api.Error{
			Code:       api.Unavailable,
			Message:    "the job has not started yet; resize its terminal once it runs",
			RetryAfter: 1,
		}
	}
	return api.JobSummary{}, err
}

func (s *Service) findWithTerminal(ctx context.Context, at api.InJob) (*job, error) {
	j, err := s.find(ctx, at.ProjectID, at.JobID)
	if err == nil && !j.Record().PTY {
		return nil, api.Errorf(api.Conflict, "the job has no terminal; start it with pty: true")
	}
	return j, err
}
