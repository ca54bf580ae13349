// Package stdio serves MCP on stdin and stdout. It has no tools of its
// own, but passes each call to a server's /mcp, so it runs wherever the CLI does.
package stdio

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/url"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/mcpclient"
	"github.com/sublet-sh/sublet/internal/text"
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
	// results is the form that the user has chosen, if any.
	results string
}

func upstreamOf(c *client.Client, options url.Values) upstream {
	results := options.Get("results")
	options = maps.Clone(options)
	options.Del("results") // the hook reads structuredContent, so that is taken out only here
	return upstream{client: c, target: "/mcp?" + options.Encode(), results: results}
}

func (u upstream) givesOnlyText(to *sdk.Implementation) bool {
	return cmp.Or(u.results, mcpclient.ResultsFor(cmp.Or(to, &sdk.Implementation{}).Name)) == mcpclient.Text
}

// mirror returns an MCP server that introduces itself as the upstream one does.
func (u upstream) mirror(ctx context.Context, moreInstructions string) (*sdk.Server, error) {
	hello := sdk.InitializeParams{ProtocolVersion: "2025-06-18", ClientInfo: &sdk.Implementation{Name: "sublet mcp"}, Capabilities: &sdk.ClientCapabilities{}}
	introduction := sdk.InitializeResult{ServerInfo: &sdk.Implementation{}}
	if err := u.call(ctx, "initialize", hello, &introduction, nil); err != nil {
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
			result := u.callTool(ctx, call)
			if u.givesOnlyText(call.ClientInfo()) {
				result.StructuredContent = nil
			}
			return result, nil
		}
		result, err := next(ctx, method, request)
		asked, _ := request.(*sdk.ListToolsRequest)
		if list, ok := result.(*sdk.ListToolsResult); ok && asked != nil && err == nil {
			list.Tools, err = u.listTools(ctx, u.givesOnlyText(asked.ClientInfo()))
		}
		return result, err
	}
}

func (u upstream) listTools(ctx context.Context, onlyText bool) ([]*sdk.Tool, error) {
	var list struct {
		Tools []json.RawMessage `json:"tools"`
	}
	err := u.call(ctx, "tools/list", struct{}{}, &list, nil)
	tools := make([]*sdk.Tool, len(list.Tools))
	for i, described := range list.Tools {
		// Decoded into raw messages, the schemas keep the order of their properties.
		tools[i] = &sdk.Tool{InputSchema: new(json.RawMessage), OutputSchema: new(json.RawMessage)}
		err = errors.Join(err, json.Unmarshal(described, tools[i]))
		if onlyText {
			tools[i].OutputSchema = nil
		}
	}
	return tools, err
}

func (u upstream) callTool(ctx context.Context, request *sdk.CallToolRequest) *sdk.CallToolResult {
	tool := request.Params.Name
	var result sdk.CallToolResult
	arguments, err := u.hook.Before(ctx, tool, request.Params.Arguments)
	if err == nil {
		params := &sdk.CallToolParamsRaw{Name: tool, Arguments: arguments}
		if token := request.Params.GetProgressToken(); token != nil {
			params.Meta = sdk.Meta{"progressToken": token} // its setter panics on a number that came from JSON
		}
		err = u.call(ctx, "tools/call", params, &result, func(progress *sdk.ProgressNotificationParams) {
			_ = request.Session.NotifyProgress(ctx, progress) // it fails once the call is cancelled
		})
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
	appendNote(byName, note)
	whole, _ := text.JSON(byName) // whose values have just been parsed
	reply.StructuredContent = json.RawMessage(whole)
	// The text starts with a line of the fields that are not long.
	if len(reply.Content) == 0 {
		return
	}
	if block, ok := reply.Content[0].(*sdk.TextContent); ok {
		line, _, _ := strings.Cut(block.Text, "\n")
		var fields map[string]json.RawMessage
		if json.Unmarshal([]byte(line), &fields) == nil && fields != nil {
			appendNote(fields, note)
			encoded, _ := text.JSON(fields)
			block.Text = string(encoded) + block.Text[len(line):]
		}
	}
}

func appendNote(fields map[string]json.RawMessage, note string) {
	var earlier string
	_ = json.Unmarshal(fields["note"], &earlier) // there may be none
	fields["note"], _ = json.Marshal(strings.TrimSpace(earlier + "\n" + note))
}

func refusal(refused *api.Error) *sdk.CallToolResult {
	var result sdk.CallToolResult
	result.SetError(refused)
	return &result
}
