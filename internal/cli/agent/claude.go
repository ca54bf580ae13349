package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

func claude() Profile {
	const login = userHome + "/.claude"
	return Profile{
		Name: "claude", IsKnown: true, Login: login, Keys: anthropicKeys,
		Env: map[string]string{
			"CLAUDE_CONFIG_DIR": login, "ANTHROPIC_CONFIG_DIR": login + "/anthropic",
			"DISABLE_AUTOUPDATER": "1", // it is the host's copy
			// Its background service is found through the login's folder, and could be another draft's.
			"CLAUDE_CODE_DISABLE_AGENT_VIEW": "1",
		},
		Links:    map[string]string{userHome + "/.claude.json": login + "/.claude.json"},
		Settings: ".claude.json", Configure: configureClaude,
	}
}

func configureClaude(start Start) (settings []byte, args []string, err error) {
	// A project's settings can turn its sandbox on, and only the flag ranks above them.
	isSettingsFlag := func(arg string) bool { return arg == "--settings" || strings.HasPrefix(arg, "--settings=") }
	if !start.CanNest && !slices.ContainsFunc(start.Args, isSettingsFlag) {
		args = []string{"--settings", `{"sandbox":{"enabled":false}}`}
	}
	if len(start.Keys) == 0 {
		return start.Settings, args, nil // its first questions lead to the login
	}
	all := map[string]any{}
	decoder := json.NewDecoder(bytes.NewReader(start.Settings))
	decoder.UseNumber()
	if len(start.Settings) > 0 && (decoder.Decode(&all) != nil || all == nil) {
		return nil, args, errors.New("it is not a JSON object")
	}
	all["hasCompletedOnboarding"] = true
	objectIn(objectIn(all, "projects"), start.Folder)["hasTrustDialogAccepted"] = true
	if key := start.Keys["ANTHROPIC_API_KEY"]; key != "" {
		approveKey(objectIn(all, "customApiKeyResponses"), key)
	}
	settings, err = json.MarshalIndent(all, "", "  ")
	return settings, args, err
}

// approveKey answers the question that Claude Code asks of each new key, and so of each sandbox's placeholder.
func approveKey(responses map[string]any, key string) {
	const keptCharacters, keptKeys = 20, 100
	var end any = key[max(0, len(key)-keptCharacters):]
	approved, _ := responses["approved"].([]any)
	if !slices.Contains(approved, end) {
		responses["approved"] = append(approved[max(0, len(approved)-keptKeys):], end)
	}
}

// objectIn returns a member of a JSON object, which it makes if that is no object.
func objectIn(parent map[string]any, name string) map[string]any {
	child, ok := parent[name].(map[string]any)
	if !ok {
		child = map[string]any{}
		parent[name] = child
	}
	return child
}
