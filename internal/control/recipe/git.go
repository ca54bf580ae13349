package recipe

import (
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
)

const (
	// gitUser is the account that forges have for SSH.
	gitUser = "git"
	// These of a project's default variables name its repository.
	httpsVariable, sshVariable = "GIT_REPOSITORY", "GIT_SSH_REPOSITORY"
	httpsPort, sshPort         = 443, 22
	examplePath                = "/OWNER/NAME.git"

	clone = `if [ ! -d .git ]; then git clone -- "$%s" .
elif [ "$(git remote get-url origin)" = "$%[1]s" ]; then git pull --ff-only
else echo "/work holds a clone of $(git remote get-url origin). Use another workspace." >&2; exit 1; fi`
	push = `set -e
case $(git remote get-url origin) in http*://*) by=https;; *) by=ssh;; esac
[ $by = %s ] || { echo "The origin of this clone needs git_push_$by." >&2; exit 1; }
git add -A
git diff --cached --quiet || git commit -m "$MESSAGE"
git push -u origin HEAD`
	// credentialHelper keeps the token out of arguments and of .git/config. Forges take any user name with a token.
	credentialHelper = `!f() { echo username=x-access-token; echo "password=$GIT_TOKEN"; }; f`
)

var (
	forgeWord = regexp.MustCompile(`(?i)(?:^|[^a-z])(?:git(?:hub|lab|ea)?|forge(?:jo)?|bitbucket|codeberg)(?:$|[^a-z])`)
	tokenWord = regexp.MustCompile(`(?i)token|pat$`)
	loopback  = netip.MustParseAddr("127.0.0.1")
	// forges are the hosts of secrets that have none, by their service.
	forges = map[string]string{"github": "github.com", "gitlab": "gitlab.com", "codeberg": "codeberg.org"}
)

func (w *writer) addGit() {
	if token, host := w.gitToken(); token != "" {
		helper := "credential.https://" + host + ".helper"
		if w.SecretHosts[token] != nil {
			helper = "credential.helper" // a placeholder is of no use to any other host
		}
		env, config := map[string]string{"GIT_TOKEN": token}, [][2]string{{helper, credentialHelper}}
		w.addClone("https", httpsVariable, "https://"+host, withGitConfig(env, config))
		w.addPush("https", "https://"+host, env, config)
	} else {
		w.addClone("https", httpsVariable, "https://github.com", map[string]string{})
		w.addPush("https", "https://"+exampleHost, map[string]string{"GIT_TOKEN": exampleSecret},
			[][2]string{{"credential.https://" + exampleHost + ".helper", credentialHelper}},
			"A token for git, such as: "+cliFor(w.ProjectID)+" secret set github/token --hosts github.com")
	}
	host, missing := w.gitHost()
	origin := (&url.URL{Scheme: "ssh", User: url.User(host.User), Host: host.Address}).String()
	env := map[string]string{"SSH_AUTH_SOCK": api.AgentScheme + host.Secret}
	w.addClone("ssh", sshVariable, origin, maps.Clone(env), missing...)
	w.addPush("ssh", origin, env, nil, missing...)
}

// gitToken returns the reference and the host of the secret that is most likely for git over HTTPS.
func (w *writer) gitToken() (reference, host string) {
	repository, _ := url.Parse(w.setting(httpsVariable, ""))
	// Those that stay outside come first.
	for _, reference := range slices.Concat(slices.Sorted(maps.Keys(w.SecretHosts)), w.Secrets) {
		name, isValue := strings.CutPrefix(reference, api.VaultScheme)
		service, key, _ := strings.Cut(name, "/")
		hosts := w.SecretHosts[reference]
		if hosts == nil && isValue && forges[service] != "" && tokenWord.MatchString(key) {
			hosts = []string{forges[service]}
		}
		if repository != nil && repository.Host != "" {
			wanted, _ := egress.ParseDestination(repository.Host)
			if list, _ := egress.ParseList(hosts); list.Gives(wanted) {
				return reference, repository.Host
			}
		} else if host := forgeAmong(hosts, forgeWord.MatchString(service)); host != "" {
			return reference, w.withPort(host, hosts)
		}
	}
	return "", ""
}

// withPort adds the port that the policy has for a token's host, unless that of HTTPS will do.
func (w *writer) withPort(host string, tokenHosts []string) string {
	at, single := egress.ParseDestination(host)
	isLocal := at.Name == egress.HostAlias
	if !single || at.Port != 0 || at.Name != "" && !isLocal && slices.Contains(w.AllowHosts, "*") {
		return host
	}
	allowed, _ := egress.ParseList(w.AllowHosts) // both were checked as they were set
	served, _ := egress.ParseList(tokenHosts)
	works := func(port uint16) bool {
		at.Port = port
		// The server's own name needs its address allowed too.
		return allowed.Gives(at) && served.Gives(at) &&
			(!isLocal || allowed.Gives(egress.Destination{Address: loopback, Port: port}))
	}
	if works(httpsPort) {
		return host
	}
	for _, entry := range w.AllowHosts {
		if named, _ := egress.ParseDestination(entry); named.Port != 0 && named.Port != sshPort && works(named.Port) {
			return at.String()
		}
	}
	return host
}

// forgeAmong returns the shortest host that is a forge's, which prefers github.com to api.github.com.
func forgeAmong(hosts []string, all bool) (shortest string) {
	for _, host := range hosts {
		host = strings.TrimSuffix(host, ":443")
		isForge := !strings.HasPrefix(host, "*") && (all || forgeWord.MatchString(host))
		if isForge && (shortest == "" || len(host) < len(shortest)) {
			shortest = host
		}
	}
	return shortest
}

// gitHost returns the SSH host that the project's repository names, or else a forge.
func (w *writer) gitHost() (_ api.SSHHost, missing []string) {
	repository := w.setting(sshVariable, "")
	return w.agentHost(func(h api.SSHHost) bool {
		address, _ := egress.ParseDestination(h.Address)
		return repository == "" && h.User == gitUser || strings.Contains(repository, h.User+"@"+address.Host())
	}, gitUser)
}

func (w *writer) addClone(protocol, variable, origin string, env map[string]string, missing ...string) {
	description := "Clone " + variable + " into /work, or update the clone that is there."
	env[variable] = w.setting(variable, origin+examplePath)
	if w.Defaults.Env[variable] == "" {
		description += " Put the repository in place of OWNER/NAME first."
	}
	arguments := api.RecipeArguments{Command: fmt.Sprintf(clone, variable), Env: env, Network: true}
	w.add("git_clone_"+protocol, description, arguments, missing...)
}

func (w *writer) addPush(protocol, origin string, env map[string]string, config [][2]string, missing ...string) {
	// As configuration, so that a project's GIT_AUTHOR_NAME and the like come first.
	config = append(config, [2]string{"user.name", "Sublet agent"}, [2]string{"user.email", "agent@sublet.invalid"})
	env = withGitConfig(env, config)
	env["MESSAGE"] = "Update"
	description := "Commit all changes in /work, untracked files too, and push the branch to the clone's origin. " +
		"env.MESSAGE sets the commit's message."
	if missing == nil {
		description += " It has the login for " + origin + "."
	}
	w.add("git_push_"+protocol, description,
		api.RecipeArguments{Command: fmt.Sprintf(push, protocol), Env: env, Network: true}, missing...)
}

func withGitConfig(env map[string]string, config [][2]string) map[string]string {
	env = maps.Clone(env)
	for i, pair := range config {
		n := strconv.Itoa(i)
		env["GIT_CONFIG_KEY_"+n] = pair[0]
		env["GIT_CONFIG_VALUE_"+n] = pair[1]
		env["GIT_CONFIG_COUNT"] = strconv.Itoa(i + 1)
	}
	return env
}
