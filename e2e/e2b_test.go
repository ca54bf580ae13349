package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// TestE2B runs the files of clients/e2b, which drive E2B's own SDK, each in a project of its own.
func TestE2B(t *testing.T) {
	t.Parallel()
	for _, file := range must(filepath.Glob("clients/e2b/*.test.js"))(t) {
		name := strings.TrimSuffix(filepath.Base(file), ".test.js")
		if name != "templates" {
			t.Run(name, func(t *testing.T) { driveE2B(t, oneProject(t, allGrants...), name) })
		}
	}
}

func TestE2BByWayOfAnotherNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.add(t, "home")
	door := f.add(t, "door", noRoom...)
	for _, name := range []string{"commands", "files", "rules", "interpreter", "volumes"} {
		driveE2B(t, door.newProject(t, allGrants...), name)
	}
	builder := door.newProject(t, allGrants...)
	builder.limit(t, api.Limits{AllowImages: hostAndDepots})
	buildTemplates(t, builder.workbench(t), "NODE_OPTIONS=--test-name-pattern=^steps")
}

func TestE2BTemplates(t *testing.T) {
	eachWorkbench(t, func(t *testing.T, w workbench) { buildTemplates(t, w) })
}

func buildTemplates(t *testing.T, w workbench, env ...string) {
	driveE2B(t, w.server, "templates", append(env, "BASE_IMAGE="+w.base, "CONTEXT="+w.folder)...)
}

func TestE2BVolumesOnAnOrdinaryUsersServer(t *testing.T) {
	t.Parallel()
	for _, m := range modes()[1:] {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			driveE2B(t, sharedServer(t, m).newProject(t, allGrants...), "volumes")
		})
	}
}

// TestE2BOverHTTPS follows the manual's recipe.
func TestE2BOverHTTPS(t *testing.T) {
	needWorld(t)
	testenv.NeedPrograms(t, "openssl", "python3")
	node := needNode(t, 22)
	t.Parallel()
	name, apps, folder := newName(ownAddress), newName(ownAddress), ownMode().folder(t)
	made := finish(t, exec.Command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
		"-nodes", "-subj", "/CN="+name, "-addext", "subjectAltName=DNS:"+name+",DNS:*."+apps,
		"-out", folder+"/cert", "-keyout", folder+"/key"))
	equal(t, made.stderr, made.status, 0)
	s := startServer(t, ownMode(), "--spares", "0", "--listen", ownAddress+":0", "--public-url", "https://"+name,
		"--tls-cert", folder+"/cert", "--tls-key", folder+"/key", "--port-domain", apps)
	equal(t, "opening the ports", finish(t, s.cli("project", "network", "--public-ports")).status, 0)
	var listen []string
	eventually(t, "the log has the port", func() bool {
		listen = regexp.MustCompile(`listen=\S+(:\d+)`).FindStringSubmatch(s.log())
		return listen != nil
	})

	printing := s.cli("e2b")
	printing.Env = append(printing.Env,
		"SUBLET_URL=https://"+name+listen[1], "SUBLET_TOKEN="+s.Token, "SSL_CERT_FILE="+folder+"/cert")
	exports := finish(t, printing).stdout
	contains(t, exports, "export E2B_API_KEY=e2b_")

	id := strings.TrimPrefix(s.rent(t, api.CreateSandboxRequest{}).SandboxID, "lse_")
	for _, label := range []string{"8000-" + id, "api"} {
		address, _ := world.names.Load(apps)
		world.names.Store(label+"."+apps, address)
	}
	// Without the variable for volumes, the SDK looks for them at api.DOMAIN.
	program := nodePath("sh").command(t, "-c", exports+`unset E2B_VOLUME_API_URL; exec "$@"`, "-",
		string(node), "e2b/https.js", id)
	program.Env = append(program.Environ(), "NODE_EXTRA_CA_CERTS="+folder+"/cert")
	ran := finish(t, program)
	equal(t, ran.stderr, ran.stdout, "a page and a file\n")
}

func driveE2B(t *testing.T, s *server, name string, env ...string) {
	needWorld(t)
	testenv.NeedPrograms(t, "curl", "python3")
	node := needNode(t, 22)
	if name == "interpreter" {
		needAnalysisPackages(t)
	}
	const password = "a-dummy-password"
	repository := gitHandler(t, newRepository(t, ownMode(), map[string]string{"file": "first"}), password)
	depot, a, b, forbidden := newSite(t, "http", repository), newSite(t, "http", saying("a")), newSite(t, "http", saying("b")), newSite(t, "http", saying("c"))
	mirror, otherMirror := newMirror(t), newMirror(t)
	s.allow(t, depot.name, a.name, b.name, mirror.name, otherMirror.name)

	tests := node.command(t, "--test-reporter=tap", "--test-force-exit", "e2b/"+name+".test.js")
	tests.Env = append(tests.Environ(),
		"E2B_API_URL="+s.url+"/e2b", "E2B_SANDBOX_URL="+s.url, "E2B_API_KEY="+s.Token,
		"E2B_VOLUME_API_URL="+s.url, "IDS="+string(s.mode), "ISOLATION="+*isolation,
		"PROJECT="+s.project.ProjectID, "ADMIN_TOKEN="+s.admin(t).Token, "STRANGER_TOKEN="+s.newProject(t, allGrants...).Token,
		"REPOSITORY="+depot.url+"/repository.git", "REPOSITORY_PASSWORD="+password,
		"MIRRORS="+mirror.url+" "+otherMirror.url,
		"SITES_ADDRESS="+publicAddress, "SITES="+strings.Join([]string{a.url, b.url, forbidden.url}, " "))
	tests.Env = append(tests.Env, env...)
	ran := finish(t, tests)
	if t.Log(ran.stdout, ran.stderr); ran.status != 0 || !strings.Contains(ran.stdout, "\nok 1 ") {
		t.Errorf("the tests ended with status %d", ran.status)
	}
}
