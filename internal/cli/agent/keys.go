package agent

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
)

// A Key is a variable in which programs expect the key of a model's API.
type Key struct {
	Variable string
	// URLVariable, if the API has one, can name another address than host.
	URLVariable string
	host        string
}

var (
	anthropicKeys = []Key{
		{"ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "api.anthropic.com"},
		{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "api.anthropic.com"},
		{"CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", "api.anthropic.com"},
	}
	openAIKeys = []Key{
		{"OPENAI_API_KEY", "OPENAI_BASE_URL", "api.openai.com"},
		{"CODEX_API_KEY", "OPENAI_BASE_URL", "api.openai.com"},
	}
	allKeys = slices.Concat(anthropicKeys, openAIKeys, []Key{
		{"GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "generativelanguage.googleapis.com"},
		{"OPENROUTER_API_KEY", "", "openrouter.ai"},
		{"DEEPSEEK_API_KEY", "", "api.deepseek.com"},
		{"MISTRAL_API_KEY", "", "api.mistral.ai"},
		{"GROQ_API_KEY", "", "api.groq.com"},
		{"XAI_API_KEY", "", "api.x.ai"},
	})
)

// KeysWith returns the profile's keys, and those of other programs that are among some variables.
func (p Profile) KeysWith(env map[string]string) []Key {
	return slices.DeleteFunc(slices.Clone(allKeys), func(k Key) bool {
		return env[k.Variable] == "" && !slices.Contains(p.Keys, k)
	})
}

// An Endpoint is where an API is served.
type Endpoint struct {
	// Address is host:port.
	Address string
	IsHTTPS bool
}

// Endpoint returns where the key goes, given the value of its URLVariable. No error repeats that value.
func (k Key) Endpoint(baseURL string) (Endpoint, error) {
	parsed, err := url.Parse(cmp.Or(baseURL, "https://"+k.host))
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return Endpoint{}, fmt.Errorf("%s is not a URL such as https://%s; correct or unset it", k.URLVariable, k.host)
	}
	host := parsed.Hostname()
	switch {
	case parsed.User != nil:
		return Endpoint{}, fmt.Errorf("%s has a login, which the sandbox would see; put the key in %s",
			k.URLVariable, k.Variable)
	case host == "localhost" || net.ParseIP(host).IsLoopback():
		return Endpoint{}, fmt.Errorf("%s names %s, which in a sandbox is the sandbox itself; "+
			"this machine is host.sublet.internal there", k.URLVariable, host)
	case parsed.Scheme == "http":
		return Endpoint{Address: net.JoinHostPort(host, cmp.Or(parsed.Port(), "80"))}, nil
	}
	return Endpoint{Address: net.JoinHostPort(host, cmp.Or(parsed.Port(), "443")), IsHTTPS: true}, nil
}
