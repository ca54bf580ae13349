package trace

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
)

func TestLogHoldsNoCredential(t *testing.T) {
	const url = "https://u:hunter2@example.test/"
	for _, asJSON := range []bool{false, true} {
		var log strings.Builder
		NewLogger(&log, slog.LevelInfo, asJSON).With("url", url).Error("at "+url, "error", errors.New("get "+url))
		if got := log.String(); strings.Count(got, "https://u:[redacted]@example.test/") != 3 {
			t.Errorf("got %s", got)
		}
	}
}
