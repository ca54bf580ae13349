package front

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestPanicCostsOnlyItsOwnCall(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	reply := httptest.NewRecorder()
	Recover(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("hunter2") })).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
	if body := reply.Body.String(); reply.Code != 500 || !strings.Contains(body, `"code":"internal"`) || strings.Contains(body, "hunter2") {
		t.Errorf("got %d %s", reply.Code, body)
	}
}
