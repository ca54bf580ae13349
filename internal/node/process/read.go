package process

import (
	"context"
	"errors"
	"regexp"
	"regexp/syntax"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A reading is one query on a command's output.
type reading struct {
	process *Process
	query   api.OutputQuery
	format  format
	waitFor *matcher
	grep    *regexp.Regexp
	// listening says that the port which it waits for has answered.
	listening bool
}

// Output returns the output that a query asks for, waiting if it says so.
func (p *Process) Output(ctx context.Context, query api.OutputQuery) (api.Output, error) {
	r, err := newReading(p, query)
	if err != nil {
		return api.Output{}, err
	}
	return r.run(ctx)
}

func newReading(p *Process, query api.OutputQuery) (r *reading, err error) {
	r = &reading{process: p, query: query, format: format{query.Encoding, query.StripANSI}}
	if query.StripANSI && !r.format.isText() {
		return nil, api.Errorf(api.InvalidArgument,
			"strip_ansi works on text, and base64 gives the exact bytes; leave one out")
	}
	if err := checkWait(query); err != nil {
		return nil, err
	}
	if r.grep, err = compile("grep", query.Grep); err != nil {
		return nil, err
	}
	pattern, err := compile("wait_for", query.WaitFor)
	if pattern != nil {
		r.waitFor = &matcher{pattern: pattern, format: r.format, cursor: query.Cursor}
	}
	return r, err
}

func compile(argument, pattern string) (compiled *regexp.Regexp, err error) {
	if pattern != "" {
		compiled, err = regexp.Compile("(?m)" + pattern)
	}
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, api.Errorf(api.InvalidArgument,
			"%s is not a regular expression in RE2 syntax (%s); escape special characters with a backslash",
			argument, fault.Code)
	}
	return compiled, err
}

func (r *reading) run(ctx context.Context) (api.Output, error) {
	if err := r.await(ctx); err != nil {
		return api.Output{}, err
	}
	pg, err := r.page(ctx)
	if err != nil {
		return api.Output{}, err
	}
	out := r.process.output(pg, r.format)
	if waitsForEvent(r.query) {
		r.tellEvent(&out)
	}
	if r.waitFor != nil {
		out.Matched = &r.waitFor.matched
		switch {
		case r.waitFor.matched && out.More:
			out.Note = "The match may lie past this reply. Read on from cursor, or use tail_bytes or grep."
		case !r.waitFor.matched && out.Running && r.query.WaitMS == 0:
			out.Note = "There is no match yet. Pass wait_ms to wait for one."
		}
	}
	return out, nil
}

// await returns when there is what the query waits for, the command has ended, or the time is up.
func (r *reading) await(ctx context.Context) error {
	if waitsForEvent(r.query) {
		return r.awaitEvent(ctx)
	}
	if r.query.WaitMS == 0 && r.waitFor == nil {
		return nil
	}
	timeout := time.NewTimer(time.Duration(r.query.WaitMS) * time.Millisecond)
	defer timeout.Stop()
	for last := false; ; {
		grown := r.process.grown()
		if ready, err := r.ready(ctx); ready || last || err != nil {
			return err
		}
		select {
		case <-grown:
		case <-r.process.done:
			last = true
		case <-timeout.C:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *reading) ready(ctx context.Context) (bool, error) {
	if r.waitFor != nil {
		return r.waitFor.scan(ctx, r.process)
	}
	pg, err := r.process.page(r.query.Cursor, 1024, r.format)
	return !pg.empty(), err
}

func (r *reading) page(ctx context.Context) (page, error) {
	cursor := r.query.Cursor
	tail := r.query.TailBytes
	if tail > 0 {
		if r.grep == nil {
			tail = min(tail, int64(r.query.MaxBytes)) // it is the end that was asked for
		}
		start, err := r.process.tailStart(tail, r.format)
		if err != nil {
			return page{}, err
		}
		cursor = max(cursor, start)
	}
	if r.grep != nil {
		return r.matchingLines(ctx, cursor)
	}
	return r.process.page(cursor, r.query.MaxBytes, r.format)
}
