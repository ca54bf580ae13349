package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/api"
)

// maxPictures bounds those of one reply, each of which costs a model a thousand tokens or more.
const maxPictures = 10

// presentExecution shows what a cell has given, with its pictures as image blocks and nowhere else.
func presentExecution(ctx context.Context, e api.Execution, from source) *sdk.CallToolResult {
	out := from.printout(ctx, e.ProcessID, e.Stdout, e.Stderr, e.Note)
	sections := out.sections
	var shown gallery
	for i := range e.Results {
		result := &e.Results[i]
		heading := "display"
		if result.IsMainResult {
			heading = "result"
		}
		if shown.take(ctx, result) {
			heading += fmt.Sprint(", picture ", len(shown.blocks))
		}
		content, note := readable(result)
		shown.note(note)
		sections = append(sections, section{heading, content})
	}
	e.Note = shown.after(e.Note)
	fields := struct {
		api.Execution
		Results omitted `json:"results,omitzero"`
		Stdout  omitted `json:"stdout,omitzero"`
		Stderr  omitted `json:"stderr,omitzero"`
		Error   omitted `json:"error,omitzero"`
	}{Execution: e}
	fields.Note = shown.after(out.note)
	if e.Error != nil {
		sections = append(sections, printed("error", e.Error.Explained()))
	}
	return resultOf(e, append([]sdk.Content{textBlock(fields, sections...)}, shown.blocks...)...)
}

// readable returns the format of a result that tells a model most, and a note if that is left out.
func readable(r *api.Result) (content, note string) {
	isOnlyAName := strings.HasPrefix(r.Text, "<") && strings.HasSuffix(r.Text, ">") && !strings.Contains(r.Text, "\n")
	if r.Text != "" && !isOnlyAName {
		return r.Text, ""
	}
	if content = cmp.Or(r.Markdown, r.LaTeX, r.HTML, string(r.JSON)); content != "" {
		return content, ""
	}
	for _, format := range []string{"markdown", "latex", "html", "json"} {
		if slices.Contains(r.Omitted, format) {
			return r.Text, "A result's " + format + " is left out; raise max_bytes, or print a part of it."
		}
	}
	return r.Text, ""
}

// A gallery has the pictures of one reply, and what is to be said about its results.
type gallery struct {
	blocks []sdk.Content
	notes  []string
}

// take removes a result's binary formats, and reports whether it shows a picture for them.
func (g *gallery) take(ctx context.Context, r *api.Result) bool {
	format, picture := "png", r.PNG
	if picture == nil {
		format, picture = "jpeg", r.JPEG
	}
	if r.PDF != nil {
		r.Omitted = append(r.Omitted, "pdf")
	}
	r.PNG, r.JPEG, r.PDF = nil, nil, nil
	if picture == nil {
		if strings.HasPrefix(r.Text, "Figure({") {
			g.note("A plotly figure is a web page, which you cannot see. To see a plot, use matplotlib.")
		}
		return false
	}
	note := fmt.Sprintf("A reply shows %d pictures; display the others in a later cell.", maxPictures)
	var block *sdk.ImageContent
	if len(g.blocks) < maxPictures {
		var err error
		if block, note, err = imageBlock(ctx, picture); err != nil {
			note = fmt.Sprintf("A picture is not shown: %v.", err)
		}
	}
	g.note(note)
	if block == nil {
		r.Omitted = append(r.Omitted, format)
		return false
	}
	g.blocks = append(g.blocks, block)
	return true
}

func (g *gallery) note(note string) {
	if note != "" && !slices.Contains(g.notes, note) {
		g.notes = append(g.notes, note)
	}
}

// after returns a note, followed by those on the results.
func (g *gallery) after(note string) string {
	return strings.TrimSpace(note + " " + strings.Join(g.notes, " "))
}
