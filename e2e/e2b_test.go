package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// TestE2B runs the files of clients/e2b, which drive E2B's own SDK, each in a project of its own.
func TestE2B(t *testing.T) {
	t.Parallel()
	for _, file := range must(filepath.Glob("clients/e2b/*.test.js"))(t) {
		name := strings.TrimSuffix(filepath.Base(file), ".test.js")
		t.Run(name, func(t *testing.T) { driveE2B(t, oneProject(t, allGrants...), name) })
	}
}

func TestE2BByWayOfAnotherNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.add(t, "home")
	door := f.add(t, "door", noRoom...)
	for _, name := range []string{"commands", "files", "rules", "interpreter"} {
		driveE2B(t, door.newProject(t, allGrants...), name)
	}
}

func driveE2B(t *testing.T, s *server, name string) {
	needWorld(t)
	testenv.NeedPrograms(t, "curl", "python3")
	node := needNode(t, 22)
	if name == "interpreter" {
		needAnalysisPackages(t)
	}
	const password = "a-dummy-password"
	repository := gitHandler(t, newRepository(t, ownMode(), map[string]string{"file": "first"}), password)
	depot, a, b, forbidden := newSite(t, "http", repository), newSite(t, "http", saying("a")), newSite(t, "http", saying("b")), newSite(t, "http", saying("c"))
	s.allow(t, depot.name, a.name, b.name)

	tests := node.command(t, "--test-reporter=tap", "--test-force-exit", "e2b/"+name+".test.js")
	tests.Env = append(tests.Environ(),
		"E2B_API_URL="+s.url+"/e2b", "E2B_SANDBOX_URL="+s.url, "E2B_API_KEY="+s.Token,
		"PROJECT="+s.project.ProjectID, "ADMIN_TOKEN="+s.admin(t).Token, "STRANGER_TOKEN="+s.newProject(t, allGrants...).Token,
		"REPOSITORY="+depot.url+"/repository.git", "REPOSITORY_PASSWORD="+password,
		"SITES_ADDRESS="+publicAddress, "SITES="+strings.Join([]string{a.url, b.url, forbidden.url}, " "))
	ran := finish(t, tests)
	if t.Log(ran.stdout, ran.stderr); ran.status != 0 || !strings.Contains(ran.stdout, "\nok 1 ") {
		t.Errorf("the tests ended with status %d", ran.status)
	}
}
