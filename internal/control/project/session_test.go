package project

import (
	"crypto/sha256"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

func TestLinksAndSessionsRunOut(t *testing.T) {
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now)) // the times of events never fall behind those of an earlier test
		ctx := t.Context()
		want := func(what string, err error, code api.Code) {
			t.Helper()
			if api.CodeOf(err) != code || code == "" && err != nil {
				t.Fatalf("%s: got %v, want %q", what, err, code)
			}
		}
		records, err := store.Open(ctx, filepath.Join(t.TempDir(), "db"))
		want("opening the store", err, "")
		defer records.Close()
		sessions := Sessions{Directory: &Directory{Store: records}, Sign: func(purpose, message string) []byte {
			sum := sha256.Sum256([]byte(purpose + message))
			return sum[:]
		}}
		token, _, err := sessions.Directory.Issue(store.Token{}, false, api.Event{})
		want("issuing a token", err, "")
		startAfter := func(delay time.Duration) (string, error) {
			link, err := sessions.Link(Caller{TokenID: token.ID, Call: api.Event{TokenID: token.ID}})
			want("making a link", err, "")
			time.Sleep(delay)
			key, _, err := sessions.Start(ctx, link.Code)
			return key, err
		}
		useAfter := func(delay time.Duration, key string) error {
			time.Sleep(delay)
			_, err := sessions.Holder(ctx, key)
			return err
		}

		_, err = startAfter(5*time.Minute + time.Second)
		want("a late link", err, api.Unauthenticated)
		key, err := startAfter(5*time.Minute - time.Second)
		want("a link just in time", err, "")
		want("a session near its end", useAfter(12*time.Hour-time.Second, key), "")
		want("a session past its end", useAfter(2*time.Second, key), api.Unauthenticated)

		dashboard := sessions
		sessions = dashboard.ForConsent()
		key, err = startAfter(0)
		want("a link at the consent page", err, "")
		want("its session near its end", useAfter(15*time.Minute-time.Second, key), "")
		want("its session past its end", useAfter(2*time.Second, key), api.Unauthenticated)
		sessions = dashboard

		key, err = startAfter(0)
		want("another link", err, "")
		want("signing out", sessions.End(ctx, key), "")
		want("sweeping the trail", records.DeleteEventsBefore(ctx, time.Now().Add(time.Second)), "")
		want("a session whose end has been swept", useAfter(0, key), api.Unauthenticated)
	})
}
