package draft

import (
	"os"
	"slices"
	"strings"
)

// systemSettingsFile, in a draft's history, is git's system config in its sandboxes.
const systemSettingsFile = "gitconfig"

// identityKeys are the settings that a repository needs from the user, if a sandbox makes it.
var identityKeys = anyOf(`(user|author|committer)\.(name|email)`, `init\.defaultbranch`)

// Env returns the variables that the draft's sandboxes need.
func (d *Draft) Env() map[string]string {
	_, place := d.History()
	return map[string]string{"GIT_CONFIG_SYSTEM": place + "/" + systemSettingsFile}
}

// writeSystemSettings takes the user's name from the folder's repository, which may be nil.
func (s *session) writeSystemSettings(top *hostRepository) (err error) {
	if top == nil {
		if top, err = s.usersSettings(); err != nil {
			return err
		}
	}
	identity := slices.DeleteFunc(top.shared(), func(one setting) bool { return !identityKeys.MatchString(one.key) })
	text := append(settings{{"include.path", "/etc/gitconfig"}}, identity...).String()
	name := s.path(historyFolder + "/" + systemSettingsFile)
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		return err
	}
	return os.Chmod(name, 0o644) // whatever the server's umask
}

// usersSettings returns a repository that has only the settings which hold in all the user's.
func (s *session) usersSettings() (*hostRepository, error) {
	user := &hostRepository{git: ownersGit(s.host.owner, s.GitEnv, s.drafts.Rootless).with("GIT_DIR=/dev/null")}
	user.folder = "/"
	listed, err := user.feed(s.ctx, "", "config", "--list", "-z")
	user.settings = parseSettings(listed)
	return user, err
}

// shared returns the settings that a sandbox gets, with the names that the user's variables give.
func (r *hostRepository) shared() settings {
	all := r.settings.harmless(nil)
	for _, role := range []string{"author", "committer"} {
		for _, part := range []string{"name", "email"} {
			if value := r.variable(strings.ToUpper("GIT_" + role + "_" + part)); value != "" {
				all = append(all, setting{role + "." + part, value})
			}
		}
	}
	return all
}
