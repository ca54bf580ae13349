package draft

import (
	"context"
	"path"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/gitsafe"
	"github.com/sublet-sh/sublet/internal/node/draft/ignore"
	"github.com/sublet-sh/sublet/internal/text"
)

// ignoreFile has patterns to hide, at the top of a folder.
const ignoreFile = ".subletignore"

// maxRulesBytes bounds a file of patterns or settings.
const maxRulesBytes = 4 << 20

// credentials matches the names of files that usually hold some. A folder named .env is a virtual environment.
var credentials = (*ignore.Rules)(nil).With(".", strings.Join([]string{
	".env", ".env.*", ".env-*", "*.env", ".envrc", ".envrc.*", ".flaskenv", ".dev.vars", ".dev.vars.*",
	".npmrc", ".yarnrc.yml", ".pypirc", ".netrc", "_netrc", ".git-credentials", ".pgpass", ".my.cnf", ".htpasswd",
	".s3cfg", ".boto", ".vault-token", ".vault_pass*", ".dockercfg", "kubeconfig", "*.kubeconfig", ".sentryclirc",
	"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks",
	"*.keystore",
	"credentials", "credentials.json", "credentials.toml", "credentials.yml", "credentials.yaml", ".credentials.json",
	"secrets.json", "secrets.toml", "secrets.yml", "secrets.yaml", "auth.json", "token.json",
	"client_secret*.json", "service[-_]account*.json", "serviceAccount*.json",
	"*.tfvars", "*.tfvars.json", "*.tfstate", "*.tfstate.*",
	"!*.example", "!*.sample", "!*.template", "!*.dist", "!*/",
	".secrets", ".aws/", ".azure/", ".ssh/", ".gnupg/", ".kube/",
}, "\n"))

// isInPackages reports whether a path is among installed packages. Their files are public, whatever their names.
func isInPackages(name string) bool {
	for _, packages := range []string{"/node_modules/", "/site-packages/"} {
		if strings.HasPrefix(name, packages[1:]) || strings.Contains(name, packages) {
			return true
		}
	}
	return false
}

// A hiding decides which paths stay out of a sandbox.
type hiding struct {
	// usual is nil for a folder that shows its credentials.
	usual, named, shown *ignore.Rules
	// patterns is the text of the folder's file of them.
	patterns string
}

func readHiding(folder tree, given api.Hiding) (h hiding, err error) {
	h.usual = credentials
	h.shown = rulesOf(given.Show)
	now, err := folder.status(ignoreFile)
	if err != nil {
		return h, err
	}
	if now.Kind != absent && now.Kind != file {
		return h, refusal("%s is not a plain file, so it cannot be read; put the file itself there", ignoreFile)
	}
	content, err := folder.text(ignoreFile, maxRulesBytes)
	if err != nil {
		return h, err
	}
	if h.patterns, err = text.FromFile([]byte(content)); err != nil {
		return h, refusal("cannot read %s: %v", ignoreFile, err)
	}
	h.named = rulesOf(append(strings.Split(h.patterns, "\n"), given.Hide...))
	return h, nil
}

// rulesOf mends the patterns with which git would match nothing, so that a secret would show.
func rulesOf(patterns []string) (rules *ignore.Rules) {
	var lines []string
	for _, line := range patterns {
		line = strings.TrimSpace(line)
		if rest, found := strings.CutPrefix(line, "./"); found {
			line = "/" + rest
		}
		lines = append(lines, line)
	}
	return rules.With(".", strings.Join(lines, "\n"))
}

// match says whether a pattern of the user's hides a path, or else a usual one. Its folder must not be hidden.
func (h hiding) match(name string, isFolder bool) (named, usual bool) {
	named = h.named.Match(name, isFolder)
	usual = !named && !isInPackages(name) && h.usual.Match(name, isFolder)
	if (named || usual) && h.shown.Covers(name, isFolder) {
		return false, false
	}
	return named, usual
}

// hides reports whether a path stays out. A file that git tracks is no secret, unless the user says so.
func (s *source) hides(ctx context.Context, name string, isFolder bool) (bool, error) {
	named, usual := s.hiding.match(name, isFolder)
	if !named && !usual && !s.inUsualFolder(name) && !s.isBareConfigWithLogin(name) {
		return false, nil
	}
	repository, inside, err := s.repositoryOf(ctx, name)
	if err != nil || repository == nil || !repository.tracked[inside] {
		return true, err
	}
	if named && s.refusesTracked && !repository.isOuter {
		return true, api.Errorf(api.InvalidArgument,
			"%s cannot be hidden, since git tracks it and the history has it; take it out of --hide and %s",
			name, ignoreFile)
	}
	return named, nil
}

// inUsualFolder is for the untracked files of a folder such as .ssh, which stays since git tracks others there.
func (s *source) inUsualFolder(name string) bool {
	parent := path.Dir(name)
	return (parent[0] == '.' && parent != "." || strings.Contains(parent, "/.")) && !isInPackages(name) &&
		s.hiding.usual.Covers(parent, true) && !s.hiding.shown.Covers(name, false)
}

// isBareConfigWithLogin is for a repository whose folder is not called .git, and so is copied like any other.
func (s *source) isBareConfigWithLogin(name string) bool {
	if path.Base(name) != "config" || s.hiding.usual == nil || s.hiding.shown.Covers(name, false) ||
		!gitsafe.LooksLikeRepository(func(part string) bool { return s.has(join(path.Dir(name), part)) }) {
		return false
	}
	config, err := s.text(name, maxRulesBytes)
	return err != nil || mayHoldCredentials.MatchString(config)
}

// hidesAnyOf is hides for a path and the folders above it.
func (s *source) hidesAnyOf(ctx context.Context, name string, isFolder bool) (bool, error) {
	for above := range upwards(name) {
		if hidden, err := s.hides(ctx, above, isFolder || above != name); hidden || err != nil {
			return hidden, err
		}
	}
	return false, nil
}
