package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A toolUser plays a model that calls Sublet's tools in turn, and keeps the last request that it got.
type toolUser struct {
	mu    sync.Mutex
	calls [][2]string // of a tool and its arguments
	last  string
}

func (m *toolUser) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	content, _ := io.ReadAll(r.Body)
	m.mu.Lock()
	defer m.mu.Unlock()
	isAnthropic := r.URL.Path == "/v1/messages"
	if !isAnthropic && r.URL.Path != "/v1/responses" || len(content) == 0 {
		http.NotFound(w, r)
		return
	}
	var tool, arguments string
	id := fmt.Sprint("call_", len(m.calls))
	if !isAnthropic || strings.Contains(string(content), `"name":"Bash"`) {
		m.last = string(content)
		if len(m.calls) > 0 {
			tool, arguments, m.calls = m.calls[0][0], m.calls[0][1], m.calls[1:]
		}
	}
	switch {
	case isAnthropic && tool == "":
		answerAsAnthropic(w, "", false)
	case isAnthropic:
		sendAnthropicBlock(w, id, "tool_use",
			fmt.Sprintf(`{"type":"tool_use","id":%q,"name":"mcp__sublet__%s","input":{}}`, id, tool),
			fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, arguments))
	case tool == "":
		answerAsOpenAI(w, "", false)
	default:
		sendOpenAIItem(w, fmt.Sprintf(
			`{"type":"function_call","call_id":%q,"namespace":"mcp__sublet","name":%q,"arguments":%q}`,
			id, tool, arguments))
	}
}

// useTools has a real agent, with the server's tools, make some calls. It returns what the agent's model got.
// The agent gives up on a call, and cancels it, after timeoutS.
func (s *server) useTools(t *testing.T, agent, transport string, timeoutS int, calls ...[2]string) string {
	t.Helper()
	needWorld(t) // in which it can reach nothing else
	program := must(filepath.Abs("agents/node_modules/.bin/" + agent))(t)
	testenv.Need(t, errorOf(os.Stat(program)) == nil, `the npm packages of e2e/agents, which "make test" installs`)
	model := &toolUser{calls: calls}
	site := httptest.NewServer(model)
	defer site.Close()
	forClaude := fmt.Sprintf(
		`{"type":"http","url":"%s/mcp","headers":{"Authorization":"Bearer ${SUBLET_TOKEN}"}}`, s.url)
	forCodex := fmt.Sprintf(`url="%s/mcp",bearer_token_env_var="SUBLET_TOKEN"`, s.url)
	if transport == "stdio" {
		forClaude = fmt.Sprintf(`{"command":%q,"args":["mcp"]}`, binary)
		forCodex = fmt.Sprintf(`command=%q,args=["mcp"],env_vars=["SUBLET_URL","SUBLET_TOKEN"]`, binary)
	}
	command := exec.Command(program, map[string][]string{
		"claude": {
			"-p", "Go", "--allowedTools", "mcp__sublet",
			"--mcp-config", `{"mcpServers":{"sublet":` + forClaude + `}}`,
		},
		"codex": {
			"exec", "--skip-git-repo-check", "-c", `model_provider="mock"`,
			"-c", fmt.Sprintf(`model_providers.mock={name="mock",base_url="%s/v1",env_key="OPENAI_API_KEY"}`, site.URL),
			"-c", fmt.Sprintf(`mcp_servers.sublet={%s,required=true,startup_timeout_sec=120,tool_timeout_sec=%d,`+
				`default_tools_approval_mode="approve"}`, forCodex, timeoutS), "Go",
		},
	}[agent]...)
	command.Dir = t.TempDir()
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + command.Dir, "SUBLET_URL=" + s.url, "SUBLET_TOKEN=" + s.Token,
		"ANTHROPIC_BASE_URL=" + site.URL, "ANTHROPIC_API_KEY=dummy", "OPENAI_API_KEY=dummy",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", fmt.Sprint("MCP_TOOL_TIMEOUT=", timeoutS*1000),
	}
	result := finish(t, command)
	equal(t, "its status, with "+result.stderr, result.status, 0)
	model.mu.Lock()
	defer model.mu.Unlock()
	return model.last
}

func eachAgentAndTransport(t *testing.T, test func(t *testing.T, b box, agent, transport string)) {
	t.Parallel()
	for _, agent := range []string{"claude", "codex"} {
		for _, transport := range []string{"http", "stdio"} {
			t.Run(agent+"/"+transport, func(t *testing.T) {
				test(t, sharedServer(t, ownMode()).rent(t, api.CreateSandboxRequest{TimeoutS: 3600}), agent, transport)
			})
		}
	}
}

func TestTheModelsOfRealAgentsGetTextAndPictures(t *testing.T) {
	eachAgentAndTransport(t, func(t *testing.T, b box, agent, transport string) {
		picture := encodedBy(t, png.Encode, noise(100, 100))
		b.http(t, "PUT", b.rawPath("picture.png"), string(picture))
		b.sh(t, `seq -f 'say "%g"' 200 >source`)
		got := b.useTools(t, agent, transport, 240,
			[2]string{"rent_read_file", b.arguments(`"path":"source","start_line":100,"end_line":101`)},
			[2]string{"rent_read_file", b.arguments(`"path":"picture.png"`)},
			// Slow enough for an event stream.
			[2]string{"executor_run", fmt.Sprintf(
				`{"command":%q,"wait":120,"ephemeral":true}`, "sleep 1; "+progressBar)})
		for _, text := range []string{"--- content ---\nsay \"100\"\nsay \"101\"", redrawn + "100%\n\"done\""} {
			quoted := string(must(json.Marshal(text))(t))
			contains(t, got, quoted[1:len(quoted)-1])
		}
		lacks(t, got, " 99%")
		contains(t, got, map[string]string{"claude": `"type":"image"`, "codex": `"type":"input_image"`}[agent])
		equal(t, "copies of the picture", strings.Count(got, base64.StdEncoding.EncodeToString(picture)[:200]), 1)
	})
}

func TestARealAgentThatGivesUpEndsTheCommand(t *testing.T) {
	eachAgentAndTransport(t, func(t *testing.T, b box, agent, transport string) {
		// The second call keeps the agent there while the first is cancelled.
		got := b.useTools(t, agent, transport, 3,
			[2]string{"rent_exec", b.heldExec("")}, [2]string{"rent_exec", b.arguments(`"cmd":"sleep 1"`)})
		contains(t, got, "timed out")
		eventually(t, "no command runs", func() bool { return len(b.allRunning(t)) == 0 })
	})
}
