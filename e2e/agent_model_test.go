package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const modelsLastWords = "Finished-the-task"

// mockModel plays Anthropic's and OpenAI's APIs for those who have the key.
// It asks for one shell command, and says [modelsLastWords] once it has the result.
func mockModel(key, command string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		content, _ := io.ReadAll(r.Body)
		body := string(content)
		switch {
		case r.Header.Get("X-Api-Key") != key && r.Header.Get("Authorization") != "Bearer "+key:
			http.Error(w, `{"error":{"message":"wrong key"}}`, http.StatusUnauthorized)
		case r.URL.Path == "/v1/messages":
			isDue := strings.Contains(body, `"name":"Bash"`) && !strings.Contains(body, `"tool_use_id"`)
			answerAsAnthropic(w, command, isDue)
		case r.URL.Path == "/v1/responses":
			answerAsOpenAI(w, command, !strings.Contains(body, `"function_call_output"`))
		default:
			http.NotFound(w, r)
		}
	}
}

func sendEvent(w http.ResponseWriter, kind, members string, values ...any) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, fmt.Sprintf(members, values...))
}

func toolInput(name, command string) string {
	encoded, _ := json.Marshal(map[string]string{name: command})
	return string(encoded)
}

func answerAsAnthropic(w http.ResponseWriter, command string, callsTool bool) {
	block, stop := `{"type":"text","text":""}`, "end_turn"
	delta := fmt.Sprintf(`{"type":"text_delta","text":%q}`, modelsLastWords)
	if callsTool {
		block, stop = `{"type":"tool_use","id":"toolu_1","name":"Bash","input":{}}`, "tool_use"
		delta = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, toolInput("command", command))
	}
	sendAnthropicBlock(w, stop, stop, block, delta)
}

func sendAnthropicBlock(w http.ResponseWriter, id, stop, block, delta string) {
	sendEvent(w, "message_start", `,"message":{"id":"msg_%s","type":"message","role":"assistant","model":"mock",`+
		`"content":[],"usage":{"input_tokens":1,"output_tokens":1}}`, id)
	sendEvent(w, "content_block_start", `,"index":0,"content_block":%s`, block)
	sendEvent(w, "content_block_delta", `,"index":0,"delta":%s`, delta)
	sendEvent(w, "content_block_stop", `,"index":0`)
	sendEvent(w, "message_delta", `,"delta":{"stop_reason":%q},"usage":{"output_tokens":1}`, stop)
	sendEvent(w, "message_stop", "")
}

func answerAsOpenAI(w http.ResponseWriter, command string, callsTool bool) {
	item := fmt.Sprintf(`{"type":"message","role":"assistant","id":"msg_1",`+
		`"content":[{"type":"output_text","text":%q}]}`, modelsLastWords)
	if callsTool {
		item = fmt.Sprintf(`{"type":"function_call","call_id":"call_1","name":"exec_command","arguments":%q}`,
			toolInput("cmd", command))
	}
	sendOpenAIItem(w, item)
}

func sendOpenAIItem(w http.ResponseWriter, item string) {
	sendEvent(w, "response.created", `,"response":{"id":"resp_1"}`)
	sendEvent(w, "response.output_item.done", `,"item":%s`, item)
	sendEvent(w, "response.completed", `,"response":{"id":"resp_1"}`)
}
