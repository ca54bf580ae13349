package recipe

import (
	"cmp"
	"net"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/sublet-sh/sublet/api"
)

const installAndTest = `set -e
if [ -e package.json ]; then
  if [ -e package-lock.json ]; then npm ci; else npm install; fi
  npm test
elif [ -e go.mod ]; then
  go test ./...
elif [ -e Cargo.toml ]; then
  cargo test
elif [ -e pyproject.toml ] || [ -e requirements.txt ]; then
  python3 -m venv ~/venv && . ~/venv/bin/activate
  if [ -e requirements.txt ]; then pip install -r requirements.txt pytest; else pip install -e . pytest; fi
  python -m pytest
else
  echo 'There is no package.json, go.mod, Cargo.toml, pyproject.toml or requirements.txt in /work.' >&2; exit 1
fi`

// These stand in for what a project lacks. The host is one that never resolves.
const (
	exampleName   = "SERVICE/KEY"
	exampleSecret = api.VaultScheme + exampleName
	exampleHost   = "host.invalid"
)

// A writer collects the built-in recipes, filled in for one project.
type writer struct {
	api.Overview
	recipes []api.Recipe
}

func builtIn(o api.Overview) []api.Recipe {
	w := &writer{Overview: o}
	w.add("look_around", "List what earlier jobs have left in /work.", api.RecipeArguments{Command: "ls -la"})
	w.addSecret()
	w.addGit()
	w.addDeploy()
	w.add("install_and_test",
		"Install the dependencies of the Node, Go, Rust or Python project in /work, and run its tests.",
		api.RecipeArguments{Command: installAndTest, Network: true})
	return w.recipes
}

// add adds a recipe. If the project lacks something for it, an example stands in for that in the arguments.
func (w *writer) add(name, description string, arguments api.RecipeArguments, missing ...string) {
	r := complete(w.ProjectID, name, description, arguments)
	r.Missing = missing
	w.recipes = append(w.recipes, r)
}

// setting returns the project's own value of a variable that a recipe reads, or else the given one.
func (w *writer) setting(name, otherwise string) string {
	return cmp.Or(w.Defaults.Env[name], otherwise)
}

var notInName = regexp.MustCompile(`\W`)

func (w *writer) addSecret() {
	first := slices.IndexFunc(w.Secrets, func(reference string) bool {
		return strings.HasPrefix(reference, api.VaultScheme)
	})
	reference, missing := exampleSecret, []string{"A secret: " + cliFor(w.ProjectID) + " secret set SERVICE/KEY"}
	if first >= 0 {
		reference, missing = w.Secrets[first], nil
	}
	secret := strings.TrimPrefix(reference, api.VaultScheme)
	variable := "SECRET_" + strings.ToUpper(notInName.ReplaceAllString(secret, "_"))
	w.add("use_a_secret", "Give a command a secret as a variable. Output never shows the value.",
		api.RecipeArguments{
			Command: `test -n "$` + variable + `" && echo set`, Env: map[string]string{variable: reference},
		}, missing...)
}

// agentHost returns the first SSH host that suits, and that a sandbox has a key for.
// If there is none, it returns an example with the given user, and what is missing.
func (w *writer) agentHost(suits func(api.SSHHost) bool, user string) (_ api.SSHHost, missing []string) {
	for _, host := range w.SSHHosts {
		if suits(host) && slices.Contains(w.Secrets, api.AgentScheme+host.Secret) {
			return host, nil
		}
	}
	example := api.SSHHost{HostRef: "NAME", Address: exampleHost + ":22", User: user, Secret: exampleName}
	sublet := cliFor(w.ProjectID)
	return example, []string{"An SSH host with a sealed key: " + sublet + " secret set SERVICE/KEY --sealed, " +
		"then " + sublet + " ssh-host set NAME " + user + "@HOST --secret SERVICE/KEY --host-key FILE"}
}

func (w *writer) addDeploy() {
	host, missing := w.agentHost(func(h api.SSHHost) bool { return h.User != gitUser }, "USER")
	name, port, _ := net.SplitHostPort(host.Address)
	ssh := shellescape.QuoteCommand([]string{"ssh", "-p", port, "-l", host.User, name})
	w.add("deploy_ssh",
		"Copy /work, without .git, into DEPLOY_PATH on the SSH host "+host.HostRef+
			". To restart a service there, follow it with executor_ssh_run.",
		api.RecipeArguments{
			Command: "set -eo pipefail\n" + `to=$(printf %q "${DEPLOY_PATH#\~/}")` + "\n" +
				`tar -c --exclude=.git . | ` + ssh + ` "mkdir -p -- $to && tar -xo -f - -C $to"` + "\n" +
				`echo "Copied to $DEPLOY_PATH."`,
			Env: map[string]string{
				"SSH_AUTH_SOCK": api.AgentScheme + host.Secret, "DEPLOY_PATH": w.setting("DEPLOY_PATH", "app"),
			},
			Network: true,
		}, missing...)
}
