package store

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pressly/goose/v3"

	"github.com/sublet-sh/sublet/api"
)

func TestRecordsOfTheFirstSchemaOpenWhole(t *testing.T) {
	file := newFile(t)
	db, err := connect(file.File)
	must(t, err)
	provider, err := newProvider(goose.DialectSQLite3, db)
	must(t, err)
	_, upErr := provider.UpTo(t.Context(), 1)
	_, err = db.ExecContext(t.Context(), `
		INSERT INTO projects VALUES ('mine', 'prj_1', 0, '{}', '{}', '{}', 1);
		INSERT INTO tokens VALUES ('tok_1', 'mine', 'old', 'hash', 1, NULL, NULL);
		INSERT INTO secrets VALUES ('sec_1', 'mine', 'a/b', 'ciphertext', TRUE, 1);
		INSERT INTO sandboxes VALUES ('lse_1', 'mine', 'local', 'jail', 'running', '', 'host', '', 'null', TRUE, TRUE, FALSE, 5, 'tok_1', 1, 2, NULL);
		INSERT INTO processes VALUES ('lse_1', 'prc_1', 'ls', 'tok_1', 1, 'exited', 3, 0, 9, 2);
		INSERT INTO jobs VALUES ('job_1', 'mine', 'local', '', 'queued', 'ls', '{}', 'w', 'null', 'tok_1', 1, NULL, '', 0, 0, 0, '', NULL)`)
	must(t, upErr, err, db.Close())

	s := open(t, file)
	secret, secretErr := s.Secret(t.Context(), "mine", "a/b")
	box, boxErr := s.Sandbox(t.Context(), "mine", "lse_1")
	process, processErr := s.Process(t.Context(), "lse_1", "prc_1")
	job, jobErr := s.Job(t.Context(), "mine", "job_1")
	must(t, secretErr, boxErr, processErr, jobErr)
	got := []any{secret.Ciphertext, secret.Confinement, box.Folder, box.Reach, process.ExitCode, process.Printed, job.Request, job.Reach}
	if diff := cmp.Diff([]any{"ciphertext", api.Confinement{}, "jail", Reach{}, 3, int64(9), "{}", Reach{}}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if secret.Version != 1 || secret.Metadata != nil || !secret.CreatedAt.Equal(secret.UpdatedAt) {
		t.Errorf("an old secret has versions, labels or another age: %+v", secret)
	}
	if box.Mounts != nil || job.Mounts != nil || job.PTY {
		t.Errorf("old records have mounts or a terminal: %+v, %+v", box, job)
	}
	token, err := s.TokenByHash(t.Context(), "hash")
	if err != nil || token.OAuthClient != "" || token.ApprovedBy != "" || !token.RevokedAt.IsZero() {
		t.Errorf("an old token is a connection, or revoked: %+v, %v", token, err)
	}
	if process.IsCell() || process.IsInterpreter() {
		t.Errorf("an old process belongs to a code context: %+v", process)
	}
	if box.Isolation != api.IsolationBubblewrap || job.Isolation != api.IsolationBubblewrap || box.Hibernated {
		t.Errorf("old records are not of bubblewrap: %+v, %+v", box, job)
	}
	if box.Name != "" || box.Sleeps || box.OnDisk {
		t.Errorf("an old sandbox has a name, or sleeps: %+v", box)
	}
}
