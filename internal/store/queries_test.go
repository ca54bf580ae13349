package store

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// neighbour returns a second way in: as another node, or for a file the same store.
func neighbour(t *testing.T, src Source, s *Store) *Store {
	if src.URL == "" {
		return s
	}
	src.Node = "other"
	return open(t, src)
}

func setGrant(s *Store, g Grant, reset bool, event api.Event) error {
	return s.UpdateGrant(g.Project, g.Name, func(stored *Grant) error { *stored = g; return nil }, reset, event)
}

func putSecret(s *Store, secret Secret, keyCheck string, event api.Event) error {
	return s.WriteSecrets(keyCheck, event, func(w SecretWriter) error { return w.Put(secret) })
}

func newJob(project string) Job {
	return Job{ID: NewID(JobPrefix), Project: project, Status: api.StatusRunning, CreatedAt: Now()}
}

// race calls f 100 times at once, by turns on each store, and counts the calls that succeed.
func race(stores [2]*Store, f func(*Store) error) int64 {
	var won atomic.Int64
	var racing sync.WaitGroup
	for i := range 100 {
		racing.Go(func() {
			if f(stores[i%2]) == nil {
				won.Add(1)
			}
		})
	}
	racing.Wait()
	return won.Load()
}

func TestRacesHaveExactlyTheirWinners(t *testing.T) {
	onBoth(t, func(t *testing.T, src Source) {
		s := open(t, src)
		stores := [2]*Store{s, neighbour(t, src, s)}
		must(t, setGrant(s, Grant{Project: "mine", Name: api.GrantRun, Limit: new(25), Period: api.PeriodTotal}, false, api.Event{}))
		same(t, "uses of a grant", race(stores, func(s *Store) error {
			return s.CreateJob(newJob("mine"), Receipt{Uses: []Use{{Project: "mine", Grant: api.GrantRun, Count: 1, Since: time.Unix(0, 0)}}})
		}), 25)
		same(t, "claims of a key", race(stores, func(s *Store) error {
			return s.CreateJob(newJob("theirs"), Receipt{Key: Key{Project: "theirs", Name: "k"}})
		}), 1)
		same(t, "snapshots within a limit", race(stores, func(s *Store) error {
			return s.CreateSnapshot(Snapshot{ID: NewID(SnapshotPrefix), Project: "mine", Bytes: 10, CreatedAt: Now()}, Key{}, api.Event{}, func(others Tally) error {
				return map[bool]error{true: errors.New("full")}[others.Bytes >= 70]
			})
		}), 7)
		must(t, s.Record(api.Event{Kind: api.KindSessionLink, SessionID: "ses_1"}))
		same(t, "uses of a link", race(stores, func(s *Store) error {
			return s.AdvanceSession(t.Context(), api.KindSessionLink, api.Event{Kind: api.KindSessionStart, SessionID: "ses_1"})
		}), 1)
		same(t, "projects, each in a slot of its own", race(stores, func(s *Store) error {
			return s.CreateProject(Project{ID: NewID("p_"), CreatedAt: Now()}, api.Event{})
		}), 100)
	})
}

func TestFollowerOfTheTrailMissesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, src Source) {
		s := open(t, src)
		stores, query := [2]*Store{s, neighbour(t, src, s)}, EventQuery{Project: "mine"}
		var recorded atomic.Int64
		go func() {
			recorded.Store(race(stores, func(s *Store) error { return s.Record(api.Event{ProjectID: "mine"}) }))
		}()
		seen := 0
		for after, last := "", false; !last; {
			last = recorded.Load() > 0
			upTo := got(s.Settled(t.Context()))(t)
			seen, after = seen+len(got(s.EventsBetween(t.Context(), query, after, upTo, 1000))(t)), upTo
		}
		same(t, "events", seen, 100)
	})
}

// fill gives the project "mine" one of every record.
func fill(t *testing.T, s *Store) (Sandbox, Job) {
	t.Helper()
	box, job, e := Sandbox{ID: NewID(SandboxPrefix), Project: "mine", State: api.StateRunning, CreatedAt: Now(), TimeoutAt: Now(), Renew: true}, newJob("mine"), api.Event{ProjectID: "mine", Kind: api.KindAdminProject}
	box.Metadata, job.Metadata = Labels{"a": "b"}, Labels{"a": "b"}
	_, workspaceErr := s.CreateWorkspace(NewWorkspaceID(), "mine", "w", Folder{})
	_, imageErr := s.SetImage(Image{Name: "own:1", Imported: true}, e)
	must(t, workspaceErr, imageErr,
		s.CreateToken(Token{ID: "tok_1", Project: "mine", Hash: "1", CreatedAt: Now()}, true, e), s.CreateToken(Token{ID: "tok_2", Hash: "2", CreatedAt: Now()}, false, e),
		setGrant(s, Grant{Project: "mine", Name: api.GrantRun, Limit: new(3), Period: api.PeriodDay}, true, e),
		s.ReplaceVault("check", func([]Secret) ([]Secret, error) { return nil, nil }, nil, e),
		s.PutSealed(SealedBatch{"check", []Sealed{{SealedID{"/src", SealedMasks, "mine"}, "ciphertext"}}}),
		putSecret(s, Secret{ID: "sec_1", Project: "mine", Name: "a/b", Ciphertext: "abcd", Masked: true, UpdatedAt: Now()}, "check", e),
		s.PutSSHHost(SSHHost{ID: "ssh_1", Project: "mine", SSHHost: api.SSHHost{HostRef: "web", UpdatedAt: Now()}}, e),
		s.PutRecipe(Recipe{ID: "rcp_1", Project: "mine", Recipe: api.Recipe{Name: "r"}}, e), s.SetRetention("logs", time.Hour, e),
		s.CreateSnapshot(Snapshot{ID: "snp_1", Project: "mine", Name: "ready", Bytes: 5, CreatedAt: Now()}, Key{}, e, func(Tally) error { return nil }),
		s.CreateSandbox(box, Receipt{Key: Key{Project: "mine", Name: "k"}}), s.CreateJob(job, Receipt{}),
		s.CreateProcess(Process{Sandbox: box.ID, ID: "prc_1", Cmd: "ls", PTY: true, CreatedBy: "tok_1", StartedAt: Now()}, Receipt{}))
	return box, job
}

// contents reads what fill has written by every query, as text that is alike for any node.
func contents(t *testing.T, s *Store, box Sandbox) string {
	t.Helper()
	ctx, page := t.Context(), api.Page{Limit: 10}
	filter := api.EventFilter{Kind: "admin", Since: time.Unix(1, 0), Until: Now().Add(time.Hour)}
	return fmt.Sprintln(
		len(got(s.Projects(ctx, page))(t).Data), got(s.Tokens(ctx, "mine", page))(t).Data[0].ID, got(s.AnyAdminToken(ctx))(t).ID, got(s.UnrevokedTokenIDs(ctx))(t),
		*got(s.Grants(ctx, "mine"))(t)[0].Limit, got(s.Secrets(ctx, "mine", page))(t).Data[0].Masked, got(s.KeyCheck(ctx))(t),
		got(s.SSHHostsOf(ctx, "mine"))(t)[0].HostRef, got(s.Recipes(ctx, "mine", page))(t).Data[0].Name, got(s.Retention(ctx, "logs"))(t),
		got(s.AllImages(ctx))(t)[0].Imported, got(s.FindSnapshot(ctx, "mine", "ready"))(t).ID, got(s.TallyKept(ctx, "mine"))(t), got(s.AllWorkspaces(ctx))(t)[0].Name,
		got(s.LiveSandboxes(ctx))(t)[0].Renew, got(s.LiveProcesses(ctx))(t)[0].PTY, len(got(s.ProcessesBy(ctx, box.ID, "tok_1"))(t)), len(got(s.LiveJobs(ctx))(t)),
		len(got(s.LiveCommands(ctx))(t)), len(got(s.CommandsOf(ctx, "mine"))(t)), got(s.Key(ctx, "mine", "k"))(t).Object == box.ID,
		len(got(s.Events(ctx, EventQuery{"mine", filter}, api.Page{Limit: 100}))(t).Data),
		len(got(s.Sandboxes(ctx, "mine", api.ListSandboxesRequest{State: "all", Metadata: box.Metadata}))(t).Data),
		len(got(s.Jobs(ctx, "mine", api.ListJobsRequest{Metadata: box.Metadata}))(t).Data),
		got(s.MaskedFoldersBelow(ctx, "mine", "/"))(t), got(s.ProjectsWithMasks(ctx))(t), got(s.Sealed(ctx, SealedID{"/src", SealedMasks, "mine"}))(t).Ciphertext)
}

const filled = "2 tok_1 tok_2 map[tok_1:true tok_2:true] 3 true check web r 1h0m0s true snp_1 {1 5} w true true 1 1 2 2 true 10 1 1 [/src] [mine] ciphertext\n"

func TestEveryKindOfRecordIsKeptAndDeleted(t *testing.T) {
	onBoth(t, func(t *testing.T, src Source) {
		s := open(t, src)
		box, job := fill(t, s)
		same(t, "the records", contents(t, s, box), filled)
		same(t, "under an old key", errors.Is(putSecret(s, Secret{ID: "sec_2", Project: "mine", UpdatedAt: Now()}, "old", api.Event{}), ErrKeyChanged), true)

		ctx, later := t.Context(), Now().Add(time.Hour)
		box.EndedAt, job.At, job.Detail = Now(), Now(), "a NUL \x00 and a stray \xff"
		must(t, s.Commit(SandboxUpdate(box)), s.Commit(JobUpdate(job)), s.Commit(ProcessEnd(Process{Sandbox: box.ID, ID: "prc_1", Ending: job.Ending})), s.RevokeTokens("mine", "", api.Event{}))
		old := got(s.CommandsEndedBefore(ctx, later))(t)
		same(t, "old commands", len(old), 2)
		must(t, s.DeleteCommands(old), s.DeleteSandboxesEndedBefore(ctx, later), s.DeleteKeysBefore(ctx, later), s.DeleteEventsBefore(ctx, later))
		same(t, "sandboxes", got(s.Sandboxes(ctx, "mine", api.ListSandboxesRequest{State: "all"}))(t).Data, nil)
		same(t, "labels", got(value[int](ctx, s, "SELECT (SELECT count(*) FROM sandbox_labels) + (SELECT count(*) FROM job_labels)"))(t), 0)
		same(t, "the newest event", got(s.EventID(ctx, EventQuery{}, 0))(t), "")
		must(t, s.DeleteProject("mine", api.Event{}))
		same(t, "projects", len(got(s.AllProjects(ctx))(t)), 1)
		same(t, "sealed records", got(s.HasSealed(ctx))(t), false)
	})
}

func TestMoveKeepsEveryRecord(t *testing.T) {
	file, to := newFile(t), newShared(t)
	s := open(t, file)
	box, _ := fill(t, s)
	tables := got(all[scalar[string]](t.Context(), s, `SELECT name FROM sqlite_schema WHERE type = 'table'
		AND name NOT IN ('goose_db_version', 'sqlite_sequence', 'revision', 'nodes', 'slots')`))(t)
	same(t, "tables that are moved", len(movedTables), len(tables))
	must(t, s.Close())

	to.File, to.Node = file.File, "first"
	same(t, "something is moved", got(to.Move(t.Context(), "first"))(t) > 0, true)
	same(t, "a repeat", got(to.Move(t.Context(), "first"))(t), 0)
	same(t, "the records", contents(t, open(t, to), box), filled)
	if _, err := to.Move(t.Context(), "another folder"); !errors.Is(err, ErrNotEmpty) {
		t.Errorf("a second server's records: got %v", err)
	}
}

func TestDeclaringANodeDownIsFinal(t *testing.T) {
	src := newShared(t)
	s := open(t, src)
	judge := neighbour(t, src, s)
	box, job := fill(t, s)
	silent := got(judge.NodeNamed(t.Context(), s.node))(t)
	var lost Losses
	share := make(chan error, 1)
	declare := func() error {
		return judge.DeclareDown(silent, time.Hour, func(l Losses) []api.Event {
			lost = l
			go func() { share <- s.SetShare(Line{}, func([]Share) Share { return Share{Held: 1} }) }()
			time.Sleep(200 * time.Millisecond) // so that the share most likely meets the lock of DeclareDown
			return nil
		})
	}

	got(s.Beat(t.Context(), src.Node, Health{State: api.NodeUp}))(t)
	same(t, "after a beat", errors.Is(declare(), ErrNotFound), true)
	silent.Beats++
	must(t, s.Join(silent, api.Event{})) // which is no beat, since its start may yet fail
	must(t, declare())
	same(t, "the losses", []int{len(lost.Sandboxes), len(lost.Processes), len(lost.Jobs)}, []int{1, 1, 1})
	same(t, "whose the process was", lost.Projects[box.ID], "mine")

	same(t, "a new job", errors.Is(s.CreateJob(newJob("mine"), Receipt{}), ErrDeclaredDown), true)
	same(t, "a slot that it asks for meanwhile", errors.Is(<-share, ErrDeclaredDown), true)
	same(t, "the start of a queued job", api.CodeOf(s.Commit(JobUpdate(job))), api.SandboxEnded)
	job.Status, job.At = api.StatusDone, Now()
	must(t, s.Commit(JobUpdate(job)))
	same(t, "the job, after its own end", got(s.Job(t.Context(), "mine", job.ID))(t).Reason, api.ReasonLost)
	same(t, "the node, after its own beat", got(s.Beat(t.Context(), src.Node, Health{State: api.NodeUp}))(t).Nodes[0].State, api.NodeDown)
}
