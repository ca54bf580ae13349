package agent

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"
)

func codex() Profile {
	const login = userHome + "/.codex"
	return Profile{
		Name: "codex", IsKnown: true, Login: login, Keys: openAIKeys, Env: map[string]string{"CODEX_HOME": login},
		Settings: "config.toml", Configure: configureCodex,
	}
}

const withoutOwnSandbox = `sandbox_mode = "danger-full-access" # Sublet is the sandbox` + "\n"

// configureCodex prefers the file to flags, so that the user's own flags and later edits rank higher.
func configureCodex(start Start) (settings []byte, args []string, err error) {
	settings = start.Settings
	has := func(key string) bool { return regexp.MustCompile(`(?m)^\s*` + key + `\s*=`).Match(settings) }
	if !has("sandbox_mode") && !start.CanNest {
		settings = append([]byte(withoutOwnSandbox), settings...)
	}
	if !has("check_for_update_on_startup") {
		settings = append([]byte("check_for_update_on_startup = false\n"), settings...)
	}
	// Its background server listens in the login's folder, and would run one draft's commands in another.
	args = []string{"--disable", "daemon_auto_start"}
	// Sandboxes of both kinds share the file, so what another needs there stays.
	if start.CanNest && (!has("sandbox_mode") || bytes.Contains(settings, []byte(withoutOwnSandbox))) {
		args = append(args, "-c", `sandbox_mode="workspace-write"`)
	}
	if len(start.Settings) == 0 {
		settings = append(settings, "\n[features]\ndaemon_auto_start = false\n"...)
	}
	variable := "CODEX_API_KEY"
	if start.Keys[variable] == "" {
		variable = "OPENAI_API_KEY"
	}
	if start.Keys[variable] == "" {
		if url := start.Env["OPENAI_BASE_URL"]; url != "" {
			args = append(args, "-c", "openai_base_url="+strconv.Quote(url))
		}
		return settings, args, nil
	}
	// A path that needs escapes is left to Codex, which asks once: a second table for it would break the file.
	folder := `"` + start.Folder + `"`
	if folder == strconv.Quote(start.Folder) && !bytes.Contains(settings, []byte(folder)) {
		settings = fmt.Appendf(settings, "\n[projects.%s]\ntrust_level = \"trusted\"\n", folder)
	}
	if !has("model_provider") {
		// Its own provider takes a key only from a login, which would store one sandbox's placeholder for all.
		url := cmp.Or(start.Env["OPENAI_BASE_URL"], "https://api.openai.com/v1")
		provider := fmt.Sprintf(`model_providers.sublet={name="OpenAI",base_url=%q,env_key=%q}`, url, variable)
		args = append(args, "-c", provider, "-c", `model_provider="sublet"`)
	}
	return settings, args, nil
}
