package front

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestConnectionOutlastsAStallAtTheEndOfACall(t *testing.T) {
	t.Parallel()
	calls := Finish(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, err, r.Context().Err())
	}))
	stall := sync.OnceFunc(func() { time.Sleep(unreadGrace + 200*time.Millisecond) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.ServeHTTP(w, r)
		stall()
	}))
	defer server.Close()
	for call := range 2 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, strings.NewReader("{}"))
		if err != nil {
			t.Fatal(err)
		}
		reply, err := server.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		faults, err := io.ReadAll(reply.Body)
		reply.Body.Close()
		if err != nil || string(faults) != "<nil> <nil>" {
			t.Errorf("call %d got %q, %v", call, faults, err)
		}
	}
}
