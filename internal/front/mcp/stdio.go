package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/client"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

// ServeStdio serves MCP on stdin and stdout until stdin ends. It has no tools of
// its own, but passes each call to a server's /mcp with the given options.
func ServeStdio(ctx context.Context, c *client.Client, options url.Values, version string) error {
	remote := upstream{client: c, target: "/mcp?" + options.Encode()}
	var list struct {
		Tools []json.RawMessage `json:"tools"`
	}
	if err := remote.call(ctx, "tools/list", struct{}{}, &list); err != nil {
		return err
	}
	server := newServer(version)
	for _, described := range list.Tools {
		// Decoded into raw messages, the schemas keep the order of their properties.
		tool := &sdk.Tool{InputSchema: new(json.RawMessage), OutputSchema: new(json.RawMessage)}
		if err := json.Unmarshal(described, tool); err != nil {
			return err
		}
		server.AddTool(tool, remote.callTool)
	}
	// Twice the server's limit, so that a call past that is refused and does not end the session.
	err := server.Run(ctx, &sdk.StdioTransport{MaxLineLength: 2 * op.MaxRequestBytes})
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// upstream is a server's /mcp. Being stateless, it takes bare requests.
type upstream struct {
	client *client.Client
	target string
}

func (u upstream) callTool(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	var result sdk.CallToolResult
	err := u.call(ctx, "tools/call", sdk.CallToolParamsRaw{Name: request.Params.Name, Arguments: request.Params.Arguments}, &result)
	if refused, ok := errors.AsType[*api.Error](err); ok {
		return refusal(refused), nil
	} else if err != nil {
		return refusal(api.Errorf(api.Unavailable, "%v. If the call started a command, that runs on; repeat the call with the same idempotency_key, or list what runs", err)), nil
	}
	return &sdk.CallToolResult{Content: result.Content, StructuredContent: result.StructuredContent, IsError: result.IsError}, nil
}

func (u upstream) call(ctx context.Context, method string, params, result any) error {
	id, _ := jsonrpc.MakeID("stdio")
	request, err := jsonrpc.EncodeMessage(&jsonrpc.Request{ID: id, Method: method, Params: front.Marshal(params)})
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
