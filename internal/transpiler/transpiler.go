// Package transpiler turns a cell of TypeScript or JavaScript into a script for the driver of Node.js.
// It runs in the sandbox, so that no caller's code is parsed by the server.
package transpiler

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"

	esbuild "github.com/evanw/esbuild/pkg/api"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/text"
)

// An output has a script and its source map, or an error and the place of that.
type output struct {
	Script string `json:"script"`
	// HasValue says that the cell ends in an expression.
	HasValue bool            `json:"has_value"`
	Map      json.RawMessage `json:"map,omitempty"`
	Error    string          `json:"error,omitempty"`
	Excerpt  string          `json:"excerpt"`
}

// keeper follows a cell's last expression, after a comma. Otherwise esbuild drops one whose value it knows, such as -5.
const keeper = "_sublet_keep"

// lastSemicolon matches one that only comments follow.
var lastSemicolon = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`;(?:[\s;]|//.*(?:\n|$)|/\*(?:[^*]|\*+[^*/])*\*+/)*$`)
})

// Main reads a cell from stdin, writes JSON to stdout, and exits. Its arguments are the cell's language and its name.
func Main() {
	source, err := io.ReadAll(os.Stdin)
	if err == nil && len(os.Args) == 3 {
		err = json.NewEncoder(os.Stdout).Encode(transpile(string(source), api.Language(os.Args[1]), os.Args[2]))
	}
	if err != nil || len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: transpile LANGUAGE NAME <CELL:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func transpile(source string, language api.Language, name string) output {
	if rest, isScript := strings.CutPrefix(source, "#!"); isScript {
		source = "//" + rest
	}
	// As in a REPL, braces around the whole cell are an object if they can be, and otherwise a block.
	if trimmed := strings.TrimSpace(source); strings.HasPrefix(trimmed, "{") && strings.HasSuffix(trimmed, "}") {
		if object := transpile("("+source+")", language, name); object.Error == "" {
			return object
		}
	}
	if kept := compile(lastSemicolon().ReplaceAllString(source, "")+"\n, "+keeper, language, name); kept.Error == "" {
		return kept
	}
	return compile(source, language, name) // which ends in another kind of statement, or is wrong
}

func compile(source string, language api.Language, name string) output {
	loader := esbuild.LoaderJS
	if language == api.TypeScript {
		loader = esbuild.LoaderTS
	}
	result := esbuild.Transform(source, esbuild.TransformOptions{
		Loader: loader, Sourcefile: name, Charset: esbuild.CharsetUTF8, LegalComments: esbuild.LegalCommentsNone,
		Sourcemap: esbuild.SourceMapExternal, SourcesContent: esbuild.SourcesContentExclude,
		LogOverride: map[string]esbuild.LogLevel{"assign-to-constant": esbuild.LogLevelError},
		Supported:   map[string]bool{"decorators": false},
		// An import that this cell does not use is for a later one.
		TsconfigRaw: `{"compilerOptions": {"verbatimModuleSyntax": true}}`,
	})
	if len(result.Errors) == 0 {
		script, hasValue, err := rewrite(string(result.Code))
		if err != nil {
			return output{Error: err.Error()}
		}
		return output{Script: script, HasValue: hasValue, Map: result.Map}
	}
	failure := output{Error: result.Errors[0].Text}
	if at := result.Errors[0].Location; at != nil {
		failure.Excerpt = fmt.Sprintf("%s:%d:%d\n%s\n", name, at.Line, at.Column+1, at.LineText)
		if before := text.Start(at.LineText, at.Column); len(before) < 200 {
			failure.Excerpt += strings.Repeat(" ", len([]rune(before))) + "^\n"
		}
	}
	return failure
}
