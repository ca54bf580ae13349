package draft

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A setting is one line of git's config. Git gives the first and last part of its key in lower case.
type setting struct{ key, value string }

type settings []setting

// parseSettings reads the output of git config --list -z.
func parseSettings(output string) (all settings) {
	for _, line := range fields(output) {
		key, value, hasValue := strings.Cut(line, "\n")
		if !hasValue {
			value = "true"
		}
		all = append(all, setting{key, value})
	}
	return all
}

func (all settings) get(key string) string {
	for _, s := range slices.Backward(all) {
		if s.key == key {
			return s.value
		}
	}
	return ""
}

func (all settings) isOn(key string) bool {
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(all.get(key)))
}

var (
	// sharedKeys are the settings that a sandbox gets. It is a list of what is known, since any other can hold a token.
	sharedKeys = anyOf(
		`core\.(autocrlf|eol|safecrlf|filemode|symlinks|ignorecase|precomposeunicode|quotepath|whitespace)`,
		`core\.sparsecheckout(cone)?`, `index\.sparse`, `(user|author|committer)\.(name|email)`, `init\.defaultbranch`,
		`merge\.(conflictstyle|ff)`, `pull\.(rebase|ff)`, `push\.(default|autosetupremote|followtags)`, `fetch\.prune`,
		`rebase\.auto(squash|stash)`, `remote\.pushdefault`, `lfs\.(push)?url`,
		`remote\..+\.(url|pushurl|fetch|push|tagopt|promisor|partialclonefilter)`,
		`branch\..+\.(remote|pushremote|merge|rebase)`, `submodule\.(.+\.)?(url|active|branch)`,
		`filter\..+\.(clean|smudge|process)`)
	// layoutKeys say how a repository is stored.
	layoutKeys = anyOf(`core\.(repositoryformatversion|bare|worktree)`, `extensions\..+`)

	// A token can stand where an HTTP address has its user, or in its query. Other protocols need their user.
	webLogin = regexp.MustCompile(`(?i)(https?://)[^/\s]*@`)
	password = regexp.MustCompile(`(://[^/\s:@]*):[^/\s]*@`)
	query    = regexp.MustCompile(`(://[^\s?]*)\?\S*`)
	// inlineKeys matches a command that may have a key among its arguments.
	inlineKeys = regexp.MustCompile(
		`(?i)\s-(k|pass|-pass(word|phrase)?|-token|-key)[\s=]|(secret|token|password|key)\w*=`)
)

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile("^(" + strings.Join(patterns, "|") + ")$")
}

// harmless returns the shared settings, and those whose keys match more, without any credentials.
func (all settings) harmless(more *regexp.Regexp) (kept settings) {
	for _, s := range all {
		isShared := sharedKeys.MatchString(s.key) || more != nil && more.MatchString(s.key)
		if !isShared || withoutLogin(s.key) != s.key ||
			strings.HasPrefix(s.key, "filter.") && inlineKeys.MatchString(s.value) {
			continue
		}
		kept = append(kept, setting{s.key, withoutLogin(s.value)})
	}
	return kept
}

func withoutLogin(text string) string {
	text = webLogin.ReplaceAllString(text, "$1")
	text = password.ReplaceAllString(text, "$1@")
	return query.ReplaceAllString(text, "$1")
}

// withRequired makes git fail where a filter cannot run. It would otherwise commit the file as it is, such as in clear.
// The user's own filters are required too, and original tells which of their directions are meant to do nothing.
func (all settings) withRequired(filters []string, original settings) settings {
	for _, s := range original {
		if name, found := strings.CutPrefix(s.key, "filter."); found && strings.Contains(name, ".") {
			filters = append(filters, name[:strings.LastIndexByte(name, '.')])
		}
	}
	slices.Sort(filters)
	for _, name := range slices.Compact(filters) {
		key := "filter." + name + "."
		all = append(all, setting{key + "required", "true"})
		clean, smudge := original.get(key+"clean"), original.get(key+"smudge")
		switch {
		case original.get(key+"process") != "":
		case clean != "" && smudge == "":
			all = append(all, setting{key + "smudge", "cat"})
		case clean == "" && smudge != "":
			all = append(all, setting{key + "clean", "cat"})
		}
	}
	return all
}

var filterAttribute = regexp.MustCompile(`(?m)^[^#\n].*\sfilter=(\S+)`)

// filtersIn returns the filters that a .gitattributes names.
func filtersIn(attributes string) (names []string) {
	for _, match := range filterAttribute.FindAllStringSubmatch(attributes, -1) {
		names = append(names, match[1])
	}
	return names
}

var configQuoting = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// String returns the settings as a config.
func (all settings) String() string {
	var text strings.Builder
	var lastHeader string
	for _, s := range all {
		last := strings.LastIndexByte(s.key, '.')
		header, subsection, hasSubsection := strings.Cut(s.key[:last], ".")
		if hasSubsection {
			header += ` "` + configQuoting.Replace(subsection) + `"`
		}
		if header != lastHeader {
			fmt.Fprintf(&text, "[%s]\n", header)
			lastHeader = header
		}
		fmt.Fprintf(&text, "\t%s = \"%s\"\n", s.key[last+1:], configQuoting.Replace(s.value))
	}
	return text.String()
}
