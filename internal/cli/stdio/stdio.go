// Package stdio serves MCP on stdin and stdout. It has no tools of its
// own, but passes each call to a server's /mcp, so it runs wherever the CLI does.
package stdio

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// A Hook does what must happen on this machine around each call of a tool.
type Hook interface {
	// Instructions are added to the server's.
	Instructions() string
	// Before returns the arguments to pass on. Its error refuses the call.
	Before(ctx context.Context, tool string, arguments json.RawMessage) (json.RawMessage, error)
	// After returns a note for the result of a call that has succeeded, or "".
	After(ctx context.Context, tool string, arguments, result json.RawMessage) string
}

// Serve serves until stdin ends. The options are those of the server's /mcp.
func Serve(ctx context.Context, c *client.Client, options url.Values, hook Hook) error {
	remote := upstreamOf(c, options)
	remote.hook = hook
	server, err := remote.mirror(ctx, hook.Instructions())
	if err != nil {
		return err
	}
	server.AddReceivingMiddleware(remote.forward)
	err = server.Run(ctx, newLines(os.Stdin, os.Stdout))
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Check returns why the server would not serve with these options.
func Check(ctx context.Context, c *client.Client, options url.Values) error {
	_, err := upstreamOf(c, options).mirror(ctx, "")
	return err
}

// upstream is a server's /mcp. Being stateless, it takes bare requests.
type upstream struct {
	client *client.Client
	target string
	hook   Hook
}

func upstreamOf(c *client.Client, options url.Values) upstream {
	return upstream{client: c, target: "/mcp?" + options.Encode()}
}

// mirror returns an MCP server that introduces itself as the upstream one does.
func (u upstream) mirror(ctx context.Context, moreInstructions string) (*sdk.Server, error) {
	hello := sdk.InitializeParams{ProtocolVersion: "2025-06-18", ClientInfo: &sdk.Implementation{Name: "sublet mcp"}, Capabilities: &sdk.ClientCapabilities{}}
	introduction := sdk.InitializeResult{ServerInfo: &sdk.Implementation{}}
	if err := u.call(ctx, "initialize", hello, &introduction); err != nil {
		return nil, err
	}
	return sdk.NewServer(introduction.ServerInfo, &sdk.ServerOptions{
		Instructions: strings.TrimSpace(introduction.Instructions + " " + moreInstructions),
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
		// The list of tools depends on the token.
		SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { c.CacheScope = "private" },
	}), nil
}

// forward asks the server each time, since a token's tools change with its project's grants.
func (u upstream) forward(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		if call, ok := request.(*sdk.CallToolRequest); ok {
			return u.callTool(ctx, call), nil
		}
		result, err := next(ctx, method, request)
		if list, ok := result.(*sdk.ListToolsResult); ok && err == nil {
			list.Tools, err = u.listTools(ctx)
		}
		return result, err
	}
}

func (u upstream) listTools(ctx context.Context) ([]*sdk.Tool, error) {
	var list struct {
		Tools []json.RawMessage `json:"tools"`
	}
	err := u.call(ctx, "tools/list", struct{}{}, &list)
	tools := make([]*sdk.Tool, len(list.Tools))
	for i, described := range list.Tools {
		// Decoded into raw messages, the schemas keep the order of their properties.
		tools[i] = &sdk.Tool{InputSchema: new(json.RawMessage), OutputSchema: new(json.RawMessage)}
		err = errors.Join(err, json.Unmarshal(described, tools[i]))
	}
	return tools, err
}

func (u upstream) callTool(ctx context.Context, request *sdk.CallToolRequest) *sdk.CallToolResult {
	tool := request.Params.Name
	var result sdk.CallToolResult
	arguments, err := u.hook.Before(ctx, tool, request.Params.Arguments)
	if err == nil {
		err = u.call(ctx, "tools/call", sdk.CallToolParamsRaw{Name: tool, Arguments: arguments}, &result)
	}
	if refused, ok := errors.AsType[*api.Error](err); ok {
		return refusal(refused)
	} else if fault, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return refusal(api.Errorf(api.InvalidArgument, "%s; tools/list shows the tools", fault.Message))
	} else if err != nil {
		return refusal(api.Errorf(api.Unavailable, "%v. If the call started a command, that runs on; repeat the call with the same idempotency_key, or list what runs", err))
	}
	reply := &sdk.CallToolResult{Content: result.Content, StructuredContent: result.StructuredContent, IsError: result.IsError}
	if encoded, err := json.Marshal(result.StructuredContent); err == nil && !result.IsError {
		addNote(reply, encoded, u.hook.After(ctx, tool, arguments, encoded))
	}
	return reply
}

// addNote puts a note in both forms of a result, since a client may show the model either.
func addNote(reply *sdk.CallToolResult, structured json.RawMessage, note string) {
	var byName map[string]json.RawMessage
	if note == "" || json.Unmarshal(structured, &byName) != nil || byName == nil {
		return
	}
	var earlier string
	_ = json.Unmarshal(byName["note"], &earlier) // there may be none
	byName["note"], _ = json.Marshal(strings.TrimSpace(earlier + "\n" + note))
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(byName) // whose values have just been parsed
	text := strings.TrimSpace(encoded.String())
	reply.StructuredContent = json.RawMessage(text)
	reply.Content = []sdk.Content{&sdk.TextContent{Text: text}}
}

func refusal(refused *api.Error) *sdk.CallToolResult {
	var result sdk.CallToolResult
	result.SetError(refused)
	return &result
}

func (u upstream) call(ctx context.Context, method string, params, result any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // or a file of markup would grow past the server's limit
	if err := encoder.Encode(params); err != nil {
		return err
	}
	id, _ := jsonrpc.MakeID("stdio")
	request, err := jsonrpc.EncodeMessage(&jsonrpc.Request{ID: id, Method: method, Params: encoded.Bytes()})
	if err != nil {
		return err
	}
	response, err := u.client.Send(ctx, http.MethodPost, u.target, http.Header{"Content-Type": {"application/json"}}, bytes.NewReader(request))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var reply struct {
		Result json.RawMessage `json:"result"`
		Error  *jsonrpc.Error  `json:"error"`
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return err
	}
	if reply.Error != nil {
		return reply.Error
	}
	return json.Unmarshal(reply.Result, result)
}
