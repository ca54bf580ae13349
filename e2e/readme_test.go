package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// A trial says how to run one command of the README, and what it must print.
type trial struct {
	stdin, prints string
	onTerminal    bool
	// leftOut is the reason not to run it.
	leftOut string
}

var quickStart = map[string]trial{
	"make run":  {leftOut: "it installs packages, and builds in the checkout"},
	"make test": {leftOut: "it runs this test"},

	"sublet run -- python3 -c 'print(6 * 7)'":       {prints: "42\n"},
	"sublet run --dir . -- make test":               {prints: "tested for real\n"},
	"sublet run --dir . --draft fix -- ./agent.sh":  {prints: "fixed"},
	"sublet diff fix":                               {prints: "+mended\n"},
	"sublet apply fix":                              {prints: "applied 1 file: notes\n"},
	"sublet undo":                                   {prints: "are in the draft fix\n"},
	"sublet run --image node:22 -- node -v":         {prints: "the image's node -v\n"},
	"sublet build -t tools .":                       {prints: "Built tools:latest"},
	"sublet secret set gh/token --hosts github.com": {stdin: "made-up-token", prints: "gh/token"},
	"sublet run --network -- npm view left-pad":     {prints: "pads on the left"},
	"sublet run --isolation gvisor -- dmesg":        {prints: "Starting gVisor"},
	"sublet ui":                                     {prints: "/ui/#code="},
	"sublet audit --with-output":                    {prints: "tested for real"},
	"sublet doctor":                                 {prints: "bubblewrap"},

	"sublet sandbox code dev 'x = 6; x * 7'":                   {prints: "42"},
	"sublet sandbox snapshot dev --name good":                  {prints: "snp_"},
	"sublet sandbox shell $(sublet sandbox create --name dev)": {onTerminal: true, stdin: "echo I am $(sudo whoami); exit\n", prints: "I am root"},
	"claude mcp add sublet -- sublet mcp": {prints: `"output":"for the agent\n"`, stdin: strings.Join([]string{
		`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`,
		toolCall("executor_run", `{"project_id":"default","command":"echo for the agent","wait":60}`),
	}, "\n")},
}

// readmeCommands returns the lines of the README's blocks of code, in order and without their comments.
func readmeCommands(t *testing.T) (commands []string) {
	readme, comment := string(must(os.ReadFile("../README.md"))(t)), regexp.MustCompile(`\s+# .*`)
	for _, block := range regexp.MustCompile("(?ms)^```\\w*\n(.*?)\n```").FindAllStringSubmatch(readme, -1) {
		commands = append(commands, strings.Split(comment.ReplaceAllString(block[1], ""), "\n")...)
	}
	return commands
}

func TestEveryCommandInTheReadmeHasATrial(t *testing.T) {
	commands := readmeCommands(t)
	for _, command := range commands {
		if _, known := quickStart[command]; !known {
			t.Errorf("add %q to quickStart", command)
		}
	}
	equal(t, "the number of trials", len(quickStart), len(commands))
}

func TestQuickStart(t *testing.T) {
	needWorld(t)
	testenv.NeedPrograms(t, "python3", "make", "npm")
	t.Parallel()
	s, checkout, programs := newServer(t, asRoot), asRoot.folder(t), asRoot.folder(t)
	needGVisor(t, asRoot)
	check(t, os.Symlink(must(gvisorProgram())(t), filepath.Join(programs, "sublet-gvisor")))
	check(t, os.WriteFile(filepath.Join(checkout, "Makefile"), []byte("test:\n\t@echo tested for real\n"), 0o644))
	check(t, os.WriteFile(filepath.Join(checkout, "agent.sh"), []byte("#!/bin/sh\necho mended >notes; echo fixed\n"), 0o755))
	check(t, os.WriteFile(filepath.Join(checkout, "Dockerfile"), []byte("FROM node:22\nCOPY Makefile /\nRUN node -v\n"), 0o644))
	// The stand-in for an MCP client launches what it is given at once.
	check(t, os.WriteFile(filepath.Join(programs, "claude"), []byte("#!/bin/sh\nuntil [ \"$1\" = -- ]; do shift; done\nshift\nexec \"$@\"\n"), 0o755))

	for _, command := range readmeCommands(t) {
		trial := quickStart[command]
		if trial.leftOut != "" {
			t.Logf("left out %q: %s", command, trial.leftOut)
			continue
		}
		if trial.prints == "" {
			t.Fatalf("quickStart does not say what %q prints", command)
		}
		shell := asRoot.command("bash", "-c", command)
		shell.Dir, shell.Env = checkout, s.cli().Env
		shell.Env = append(shell.Env, "PATH="+filepath.Dir(binary)+":"+programs+":"+os.Getenv("PATH"), "BROWSER=true", "XDG_CACHE_HOME="+programs)
		_, wasRunning, _ := s.state.Server()
		result := trial.run(t, shell)
		if result.status != 0 || !strings.Contains(result.stdout+result.stderr, trial.prints) {
			t.Fatalf("%s\ngave %+v, want %q", command, result, trial.prints)
		}
		if !wasRunning { // only now, since the first command must start the server
			s.standInForRegistries(t)
		}
	}
}

func (tr trial) run(t *testing.T, command *exec.Cmd) outcome {
	t.Helper()
	if !tr.onTerminal {
		command.Stdin = strings.NewReader(tr.stdin)
		return finish(t, command)
	}
	w := watchTerminal(t, command)
	w.await(t, "$ ")
	must(io.WriteString(w, tr.stdin))(t)
	return outcome{stdout: w.await(t, tr.prints), status: statusOf(command)}
}

// standInForRegistries gives the server an image node:22, and its project a registry of npm's with left-pad.
func (s *server) standInForRegistries(t *testing.T) {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "node.tar")
	image := imageOf(t, nil, busybox(t), layerOf(t, fileEntry("bin/node", "#!/bin/sh\necho \"the image's node $1\"\n")))
	check(t, tarball.WriteToFile(archive, must(name.NewTag("node:22"))(t), image))
	equal(t, "the import", finish(t, s.cli("image", "import", archive)).status, 0)

	registry := newSite(t, "https", saying(`{"name":"left-pad","dist-tags":{"latest":"1.0.0"},
		"versions":{"1.0.0":{"name":"left-pad","version":"1.0.0","description":"pads on the left","dist":{"tarball":"none","shasum":"none"}}}}`))
	equal(t, "the default", finish(t, s.cli("project", "defaults", "--env", "npm_config_registry="+registry.url)).status, 0)
}
