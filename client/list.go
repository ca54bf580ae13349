package client

import (
	"context"
	"iter"

	"github.com/sublet-sh/sublet/api"
)

// All ranges over the entries of a List method, newest first, and fetches each page when it
// is reached. The request's Limit is the size of a page. An error is the last thing that it yields.
//
//	for sandbox, err := range client.All(ctx, c.ListSandboxes, api.ListSandboxesRequest{}) {
func All[Entry, Request any, Paged interface {
	*Request
	SetCursor(string)
}](ctx context.Context, list func(context.Context, Request) (api.List[Entry], error), r Request) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for next := r; ; {
			page, err := list(ctx, next)
			if err != nil {
				var none Entry
				yield(none, err)
				return
			}
			for _, entry := range page.Data {
				if !yield(entry, nil) {
					return
				}
			}
			if page.NextCursor == nil {
				return
			}
			Paged(&next).SetCursor(*page.NextCursor)
		}
	}
}
