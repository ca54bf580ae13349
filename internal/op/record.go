package op

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// maxQueuedEvents bounds the events that wait in memory for a database that takes no writes.
const maxQueuedEvents = 10_000

// checkAuditable refuses a call, before it has done anything, if its event is not likely to be written.
// A call that stops work or deletes files goes ahead on a full disk, since that is how room is made.
func (o *Operation) checkAuditable(call *Call) error {
	if o.Audit == "" {
		return nil
	}
	switch records := call.Audit.Store; {
	case records.Away():
		return store.ErrUnreachable
	case records.QueuedRetries() >= maxQueuedEvents:
		return api.Errorf(api.Unavailable, "the server cannot write its audit trail; its log tells the operator why")
	case o.Effect == Reads || o.makesRoom():
		return nil
	}
	return call.Monitor.CheckNotFull()
}

func (o *Operation) makesRoom() bool {
	return o.Method == http.MethodDelete || o.Stops || o.Audit == api.KindAdminServer
}

// recordSuccess writes the event of a call that has been carried out. If that fails, what the call
// has only read is withheld. What it has done cannot be refused any more, so its event is retried.
func (o *Operation) recordSuccess(ctx context.Context, call *Call) error {
	records, event := call.Audit.Store, call.Event(o.Audit)
	record := func() error { return records.Record(event) }
	if o.Effect == Reads && !o.streams() {
		return record()
	}
	if err := records.Retry(record); err != nil {
		slog.ErrorContext(ctx, "cannot record a call yet", "operation", o.Name, "error", err)
	}
	return nil
}
