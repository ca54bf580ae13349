package vault

import (
	"encoding/base64"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

const value = "\x00 dummy \xff\r\n"

type fixture struct {
	folder state.Folder
	store  *store.Store
	vault  *Vault
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// newFixture returns a vault, with its key in a file, in which the project a has the secret s/k.
func newFixture(t *testing.T) *fixture {
	f := &fixture{folder: state.Folder(t.TempDir())}
	var err error
	f.store, err = store.Open(t.Context(), f.folder.Path(state.Database))
	must(t, err)
	t.Cleanup(func() { f.store.Close() })
	for _, id := range []string{"a", "b"} {
		must(t, f.store.CreateProject(store.Project{ID: id, CreatedAt: store.Now()}, api.Event{}))
	}
	must(t, f.start(t, "", ""))
	at := api.InSecret{InProject: api.InProject{ProjectID: "a"}, Service: "s", Key: "k"}
	_, err = f.vault.Set(t.Context(), api.SetSecretRequest{InSecret: at, Value: base64.StdEncoding.EncodeToString([]byte(value)), Encoding: api.Base64}, api.Event{})
	must(t, err)
	return f
}

func (f *fixture) start(t *testing.T, given, old string) error {
	check, err := store.Source{File: f.folder.Path(state.Database)}.KeyCheck(t.Context())
	must(t, err)
	found, err := Keys{State: f.folder, Given: given, Old: old}.Find(check)
	if err == nil {
		f.vault, err = Open(f.store, found)
	}
	return err
}

// opens checks that the vault starts with the given keys, and has the value.
func (f *fixture) opens(t *testing.T, given, old string) {
	t.Helper()
	must(t, f.start(t, given, old))
	if got, err := f.vault.Open(t.Context(), "a", "s/k"); string(got.Value) != value {
		t.Fatalf("got %q, %v", got.Value, err)
	}
}

func (f *fixture) refuses(t *testing.T, given, old, cause string) {
	t.Helper()
	if err := f.start(t, given, old); err == nil || !strings.Contains(err.Error(), cause) || given != "" && strings.Contains(err.Error(), given) {
		t.Fatalf("got %v, want %q and no key", err, cause)
	}
}

func TestValueIsBoundToItsProjectAndName(t *testing.T) {
	f := newFixture(t)
	record, err := f.store.Secret(t.Context(), "a", "s/k")
	must(t, err)
	for _, place := range [][2]string{{"b", "s/k"}, {"a", "s/other"}} {
		record.ID, record.Project, record.Name = store.NewID("sec_"), place[0], place[1]
		must(t, f.store.WriteSecrets(f.vault.check, api.Event{}, func(w store.SecretWriter) error { return w.Put(record) }))
		if got, err := f.vault.Open(t.Context(), place[0], place[1]); err == nil {
			t.Errorf("moved to %v, it reads %q", place, got.Value)
		}
	}
	if _, err := f.vault.Rotate(api.Event{}); api.CodeOf(err) != api.Conflict {
		t.Errorf("rotating past a damaged secret: got %v", err)
	}
	f.opens(t, "", "")
}

func TestRotationSurvivesACrashAtEachStep(t *testing.T) {
	for steps := 1; steps <= 3; steps++ {
		f, next := newFixture(t), newKey()
		must(t, f.folder.WriteLine(nextKeyFile, next.encode()))
		if steps >= 2 {
			_, err := f.vault.reencrypt(next, api.Event{})
			must(t, err)
		}
		if steps >= 3 {
			must(t, f.folder.Rename(nextKeyFile, KeyFile))
		}
		f.opens(t, "", "")
		kept, _ := f.folder.ReadLine(KeyFile)
		if _, err := os.Stat(f.folder.Path(nextKeyFile)); err == nil || (kept == next.encode()) != (steps >= 2) {
			t.Errorf("after %d steps, the wrong key is in the file, or the next one is left", steps)
		}
	}
}

func TestMovingBetweenKeys(t *testing.T) {
	f := newFixture(t)
	first, _ := f.folder.ReadLine(KeyFile)
	must(t, os.WriteFile(f.folder.Path(KeyFile), []byte("\uFEFF"+first+"\r\n\r\n"), 0o600))
	f.opens(t, "", "")
	f.opens(t, first, "")

	second := new(newKey()).encode()
	f.refuses(t, "short", "", "32 bytes in base64")
	f.refuses(t, second, "", "in SUBLET_MASTER_KEY is not the one")
	f.refuses(t, second, second, "nor does")
	f.opens(t, second, first)
	f.opens(t, second, first) // the variable may stay
	if _, err := f.vault.Rotate(api.Event{}); api.CodeOf(err) != api.Conflict {
		t.Errorf("rotating a key that is not in a file: got %v", err)
	}

	f.refuses(t, "", "", "master.key is not the one")
	must(t, os.Remove(f.folder.Path(KeyFile)))
	f.refuses(t, "", "", "is missing")
	f.opens(t, "", second)
	f.opens(t, "", "")
}
