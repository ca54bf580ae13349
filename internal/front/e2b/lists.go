package e2b

import (
	"slices"
	"strconv"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// everyPage returns all of a list.
func everyPage[T any](fetch func(api.Page) (api.List[T], error)) (all []T, err error) {
	for page := (api.Page{Limit: 1000}); ; {
		list, err := fetch(page)
		if all = append(all, list.Data...); err != nil || list.NextCursor == nil {
			return all, err
		}
		page.Cursor = *list.NextCursor
	}
}

// onePage returns the page of a whole list that the query asks for. Its token is the key of the last entry, and follows says what comes after that.
func onePage[T any](o *order, all []T, key func(T) string, follows func(key, token string) bool) ([]T, error) {
	query, limit := o.request.URL.Query(), 100
	if text := query.Get("limit"); text != "" {
		if limit, _ = strconv.Atoi(text); limit < 1 || limit > 1000 {
			return nil, api.Errorf(api.InvalidArgument, "limit must be from 1 to 1000")
		}
	}
	if token := query.Get("nextToken"); token != "" {
		if !store.IsID(token) {
			return nil, api.Errorf(api.InvalidArgument, "nextToken is not that of an earlier page")
		}
		all = slices.DeleteFunc(all, func(entry T) bool { return !follows(key(entry), token) })
	}
	if len(all) > limit {
		all = all[:limit]
		o.header.Set("X-Next-Token", key(all[limit-1]))
	}
	return all, nil
}

func older(key, token string) bool { return key < token }
func newer(key, token string) bool { return key > token }

func mapped[T, U any](all []T, convert func(T) U) []U {
	converted := make([]U, len(all))
	for i, each := range all {
		converted[i] = convert(each)
	}
	return converted
}
