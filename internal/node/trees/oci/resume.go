package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// A download is given up after maxResumes, unless progressBytes have arrived since the first of them.
	maxResumes, progressBytes = 5, 1 << 20
	resumeBackoff             = 250 * time.Millisecond
)

// resuming makes the download of a blob go on where it was cut. The digest of the whole is checked above it.
type resuming struct {
	http.RoundTripper
	// logIn returns a transport with a new token, since a long download outlasts the first, and any signed link.
	logIn func(context.Context) (http.RoundTripper, error)
}

func (t resuming) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := t.RoundTripper.RoundTrip(r)
	first := r
	for first.Response != nil {
		first = first.Response.Request
	}
	if err == nil && reply.StatusCode == http.StatusOK && strings.Contains(first.URL.Path, "/blobs/") {
		reply.Body = &download{
			ReadCloser: reply.Body,
			reopen: func(offset int64, wait time.Duration) (io.ReadCloser, error) {
				select {
				case <-time.After(wait):
					return t.openAt(r.Context(), first.URL, offset)
				case <-r.Context().Done():
					return nil, r.Context().Err()
				}
			},
		}
	}
	return reply, err
}

func (t resuming) openAt(ctx context.Context, blob *url.URL, offset int64) (io.ReadCloser, error) {
	transport, err := t.logIn(ctx)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, blob.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	reply, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return nil, err
	}
	switch reply.StatusCode {
	case http.StatusPartialContent:
	case http.StatusOK: // from a registry that has no ranges
		_, err = io.CopyN(io.Discard, reply.Body, offset)
	default:
		err = fmt.Errorf("resuming a layer: status %d", reply.StatusCode)
	}
	if err != nil {
		reply.Body.Close()
		return nil, err
	}
	return reply.Body, nil
}

type download struct {
	io.ReadCloser
	reopen func(offset int64, wait time.Duration) (io.ReadCloser, error)

	offset, firstCut int64
	resumes          int
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	d.offset += int64(n)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	if d.offset-d.firstCut >= progressBytes {
		d.firstCut, d.resumes = d.offset, 0
	}
	for d.resumes < maxResumes && !errors.Is(err, context.Canceled) {
		var rest io.ReadCloser
		rest, err = d.reopen(d.offset, time.Duration(d.resumes)*resumeBackoff)
		d.resumes++
		if err == nil {
			d.Close()
			d.ReadCloser = rest
			return n, nil
		}
		if _, mustWait := errors.AsType[RateLimitError](err); mustWait {
			break
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
