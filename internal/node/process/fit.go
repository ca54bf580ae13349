package process

import (
	"cmp"
	"encoding/base64"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/text"
)

// minResultBytes is the least room that makes a result worth showing.
const minResultBytes = 128

// A Fit says what [FitResults] has left out.
type Fit struct {
	// Dropped counts whole results.
	Dropped int
	// Cut says that a plain text has lost its middle, and Omitted that a result has lost other formats.
	Cut, Omitted bool
}

// FitResults cuts a cell's results down to about limit bytes. Their plain texts come first, and share the room
// evenly. Any other format stays only if it fits whole. The pictures of a result take no room.
func FitResults(results []api.Result, limit int) ([]api.Result, Fit) {
	var fit Fit
	if most := max(limit/minResultBytes, 2); len(results) > most {
		fit.Dropped = len(results) - most
		kept := max(slices.IndexFunc(results, func(r api.Result) bool { return r.IsMainResult }), most-1)
		results = append(results[:most-1], results[kept])
	}
	shortestFirst := make([]*api.Result, len(results))
	for i := range results {
		shortestFirst[i] = &results[i]
	}
	slices.SortStableFunc(shortestFirst, func(a, b *api.Result) int { return cmp.Compare(len(a.Text), len(b.Text)) })
	room := limit
	for i, result := range shortestFirst {
		share := max(room/(len(results)-i), minResultBytes)
		fit.Cut = fit.Cut || len(result.Text) > share
		result.Text = text.Ends(result.Text, share)
		room -= len(result.Text)
	}
	for i := range results {
		result := &results[i]
		fits := func(name string, size int) bool {
			if size > max(room, 0) {
				result.Omitted, fit.Omitted = append(result.Omitted, name), true
				return false
			}
			room -= size
			return true
		}
		keepFitting(guestapi.ValueFormats(result), fits)
		keepFitting(guestapi.TextFormats(result)[1:], fits)
		if !fits("pdf", base64.StdEncoding.EncodedLen(len(result.PDF))) {
			result.PDF = nil
		}
	}
	return results, fit
}

func keepFitting[T ~string | ~[]byte](formats []guestapi.Format[T], fits func(name string, size int) bool) {
	for _, format := range formats {
		if !fits(format.Name, len(*format.Field)) {
			*format.Field = *new(T)
		}
	}
}
