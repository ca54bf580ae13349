package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A restingFootprint is what an idle server holds, with its spares.
type restingFootprint struct {
	Footprint footprint
	Sockets   int
}

func (s *soak) atRest(t *testing.T) restingFootprint {
	t.Helper()
	// A server keeps a spare for each range of host ids, from its first use.
	listIDs := command("cat /proc/self/uid_map")
	ranges := map[string]bool{s.server.job(t, listIDs).Output: true}
	for _, p := range s.projects {
		job := p.job(t, listIDs)
		ranges[job.Output] = true
		equal(t, "a job on the idle server", job.Outcome, exited(0))
		p.book([]api.GrantName{api.GrantRun}, func(_ api.GrantName, a *soakAccount) { a.asked, a.used = a.asked+1, a.used+1 })
		p.expectEvents(api.Event{JobID: job.JobID}, api.KindCommandStart, api.KindCommandEnd)
	}
	http.DefaultClient.CloseIdleConnections()
	return restingFootprint{s.server.settled(t, len(ranges)), s.server.sockets(t)}
}

func (s *server) sockets(t *testing.T) (count int) {
	t.Helper()
	pid := decode[struct{ PID int }](t, string(must(os.ReadFile(s.state.Path("server.json")))(t))).PID
	for _, descriptor := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)))(t) {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, "socket:") {
			count++
		}
	}
	return count
}

func (s *soak) checkNothingLeaked(t *testing.T, before restingFootprint) {
	t.Helper()
	after := s.atRest(t)
	// The server closes its end of a connection a moment after its peer.
	for deadline := time.Now().Add(10 * time.Second); after.Sockets != before.Sockets && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		http.DefaultClient.CloseIdleConnections()
		after.Sockets = s.server.sockets(t)
	}
	equal(t, "the footprint", after, before)

	commands := map[string]bool{}
	for _, job := range must(s.server.ListJobs(t.Context(), api.ListJobsRequest{InProject: defaultProject}))(t).Data {
		commands[job.JobID] = true
	}
	for _, p := range s.projects {
		for _, event := range p.events {
			commands[event.ProcessID+event.JobID] = true
		}
	}
	for _, log := range must(os.ReadDir(s.server.state.Path("logs")))(t) {
		// A log is made before its record, so a kill can leave an empty one, which retention deletes by its age.
		if !commands[log.Name()] && must(log.Info())(t).Size() > 0 {
			t.Errorf("the log %s is of a command that no client knows", log.Name())
		}
	}
}
