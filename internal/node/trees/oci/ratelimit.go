package oci

import (
	"net/http"
	"strconv"
	"time"
)

const (
	// usualWait is for a registry that does not say how long.
	usualWait = time.Minute
	maxWait   = 24 * time.Hour
)

// A RateLimitError says how long a registry wants this machine to wait.
type RateLimitError struct{ Wait time.Duration }

func (RateLimitError) Error() string { return "the registry limits how often this machine may pull" }

// heedingLimits turns a 429 that names a wait into a [RateLimitError], and so keeps it from being retried sooner.
type heedingLimits struct{ http.RoundTripper }

func (t heedingLimits) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := t.RoundTripper.RoundTrip(r)
	if err != nil || reply.StatusCode != http.StatusTooManyRequests {
		return reply, err
	}
	var wait time.Duration
	after := reply.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		wait = time.Until(at).Round(time.Second)
	} else {
		return reply, nil
	}
	reply.Body.Close()
	return nil, RateLimitError{min(max(wait, time.Second), maxWait)}
}
