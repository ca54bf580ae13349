package api

import (
	"errors"
	"fmt"
)

// RequestIDHeader is in every reply, with the id by which the audit trail and the server's log name the request.
const RequestIDHeader = "Sublet-Request-Id"

// A Code classifies an [Error].
type Code string

// The codes of all errors.
const (
	InvalidArgument  Code = "invalid_argument"
	Unauthenticated  Code = "unauthenticated"
	PermissionDenied Code = "permission_denied"
	NotFound         Code = "not_found"
	Conflict         Code = "conflict"
	SandboxEnded     Code = "sandbox_ended"
	TooLarge         Code = "too_large"
	QuotaExceeded    Code = "quota_exceeded"
	Internal         Code = "internal"
	Unsupported      Code = "unsupported"
	Unavailable      Code = "unavailable"
)

var statuses = map[Code]int{
	InvalidArgument:  400,
	Unauthenticated:  401,
	PermissionDenied: 403,
	NotFound:         404,
	Conflict:         409,
	SandboxEnded:     410,
	TooLarge:         413,
	QuotaExceeded:    429,
	Unsupported:      501,
	Unavailable:      503,
}

// Status returns the HTTP status that goes with the code.
func (c Code) Status() int {
	if status, ok := statuses[c]; ok {
		return status
	}
	return 500
}

// An Error is a refusal that is fit to show to the caller. Its message names
// the cause and the next step, and never repeats an argument's value.
type Error struct {
	Code    Code   `json:"code" jsonschema:"The kind of error."`
	Message string `json:"message" jsonschema:"The cause and the next step."`
	InDoubt bool   `json:"in_doubt,omitempty" jsonschema:"The call may have taken effect all the same. Repeat it only with its idempotency_key, or if a repeat does no harm."`
	// RequestID is the reply's [RequestIDHeader], if a client has read the error from one.
	RequestID string `json:"-"`
	// RetryAfter is the Retry-After header, in seconds, or 0 if unknown.
	RetryAfter int `json:"-"`
}

// ErrorBody is the body of a REST reply whose status is not 2xx.
type ErrorBody struct {
	Error Error `json:"error"`
}

// Errorf returns an [Error] with a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Doubtf returns an [Error] for a call that may or may not have taken effect.
func Doubtf(format string, args ...any) *Error {
	return &Error{Code: Unavailable, Message: fmt.Sprintf(format, args...), InDoubt: true}
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// CodeOf returns the code of the [Error] in err's chain, or "" if there is none.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}
