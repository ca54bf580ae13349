package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/front/mcp/screen"
)

// omitted takes a field of an embedded result out of its JSON.
type omitted struct{}

// present turns an operation's result into a tool's. Some clients get only the content blocks, so those
// say all that the structured form does: first a line of JSON, and then any long text as it is.
func present(ctx context.Context, result any, from source) *sdk.CallToolResult {
	switch r := result.(type) {
	case api.ExecResult:
		out := from.printout(ctx, r.ProcessID, r.Stdout, r.Stderr, r.Note)
		fields := struct {
			api.ExecResult
			Stdout       omitted `json:"stdout,omitzero"`
			Stderr       omitted `json:"stderr,omitzero"`
			OmittedBytes *int64  `json:"omitted_bytes,omitempty"`
		}{ExecResult: r}
		fields.Note = out.note
		if !out.isReread {
			fields.OmittedBytes = &r.OmittedBytes
		}
		return resultOf(r, textBlock(fields, out.sections...))
	case api.Job:
		page := from.jobPage(ctx, r)
		fields := struct {
			api.Job
			Output omitted `json:"output,omitzero"`
			Tail   omitted `json:"tail,omitzero"`
		}{Job: page.job}
		return resultOf(r, textBlock(fields, sectionOf("output", page.output), sectionOf("tail", page.tail)))
	case api.Output:
		fields := struct {
			api.Output
			Chunks omitted `json:"chunks,omitzero"`
		}{Output: r}
		return resultOf(r, textBlock(fields, printedChunks(r.Chunks)...))
	case api.Written:
		fields := struct {
			api.Written
			Chunks omitted `json:"chunks,omitzero"`
		}{Written: r}
		return resultOf(r, textBlock(fields, printedChunks(r.Chunks)...))
	case api.Diff:
		fields := struct {
			api.Diff
			Patch omitted `json:"diff,omitzero"`
		}{Diff: r}
		if r.Diff != "" {
			return resultOf(r, textBlock(fields, section{"diff", r.Diff}))
		}
	case api.Execution:
		return presentExecution(ctx, r, from)
	case api.FileContent:
		return presentFile(r)
	case pictureFile:
		return presentPicture(ctx, r)
	}
	encoded := front.Marshal(result)
	return &sdk.CallToolResult{
		StructuredContent: json.RawMessage(encoded), Content: []sdk.Content{&sdk.TextContent{Text: string(encoded)}},
	}
}

func presentFile(file api.FileContent) *sdk.CallToolResult {
	fields := struct {
		api.FileContent
		Content omitted `json:"content,omitzero"`
	}{FileContent: file}
	return resultOf(file, textBlock(fields, section{"content", file.Content}))
}

func resultOf(structured any, blocks ...sdk.Content) *sdk.CallToolResult {
	return &sdk.CallToolResult{StructuredContent: json.RawMessage(front.Marshal(structured)), Content: blocks}
}

// A section is a long text of a result, under a heading.
type section struct{ heading, text string }

// printed returns the section for what a program has printed.
func printed(heading, output string) section { return sectionOf(heading, screen.LastState(output)) }

// sectionOf says in the heading how a text differs from the output.
func sectionOf(heading string, shown screen.Shown) section {
	if shown.HasReturns {
		heading += " (" + screen.ReturnMark + " is a carriage return)"
	}
	if shown.Dropped {
		heading += " (redrawn text is left out; cat -v shows it)"
	}
	return section{heading, shown.Text}
}

func printedChunks(chunks []api.Chunk) []section {
	sections := make([]section, len(chunks))
	for i, chunk := range chunks {
		sections[i] = printed(fmt.Sprintf("%s at %d", chunk.Stream, chunk.Offset), chunk.Data)
	}
	return sections
}

// textBlock returns a line with the fields as JSON, and then the sections that are not empty.
// The fields come first, where nothing that a sandbox prints can pass for them.
func textBlock(fields any, sections ...section) *sdk.TextContent {
	var block strings.Builder
	block.Write(front.Marshal(fields))
	for _, s := range sections {
		if s.text == "" {
			continue
		}
		if !strings.HasSuffix(block.String(), "\n") {
			block.WriteByte('\n')
		}
		block.WriteString("--- " + s.heading + " ---\n")
		block.WriteString(s.text)
	}
	return &sdk.TextContent{Text: block.String()}
}
