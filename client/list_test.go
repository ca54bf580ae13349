package client_test

import (
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

func TestAllFetchesOnlyWhatIsReachedAndEndsAtAnError(t *testing.T) {
	fetched := 0
	all := client.All(t.Context(), func(_ context.Context, page api.Page) (api.List[int], error) {
		if fetched++; page.Cursor != "" {
			return api.List[int]{}, io.ErrClosedPipe
		}
		return api.List[int]{Data: []int{1, 2}, NextCursor: new("next")}, nil
	}, api.Page{})
	for range 2 {
		var got string
		for entry, err := range all {
			got += fmt.Sprint(entry, err == nil, ";")
		}
		equal(t, "entries", got, "1 true;2 true;0 false;")
	}
	for range all {
		break
	}
	equal(t, "pages", fetched, 5)
}
