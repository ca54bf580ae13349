package dockerfile

import (
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// Variables are what $NAME stands for in an instruction.
type Variables map[string]string

// Get returns a variable's value.
func (v Variables) Get(name string) (string, bool) {
	value, isSet := v[name]
	return value, isSet
}

// Keys returns their names.
func (v Variables) Keys() []string { return slices.Sorted(maps.Keys(v)) }

func builtInArgs() Variables {
	args := Variables{}
	for _, side := range []string{"BUILD", "TARGET"} {
		maps.Copy(args, Variables{
			side + "PLATFORM": "linux/" + runtime.GOARCH, side + "OS": "linux", side + "ARCH": runtime.GOARCH,
			side + "VARIANT": "",
		})
	}
	return args
}

// Expand replaces the variables in a word, and removes its quotes.
func (p *Plan) Expand(word string, variables Variables) (string, error) {
	return expand(p.lexer, word, variables)
}

// ExpandHeredoc replaces the variables in the text of a file, where quotes mean nothing.
func (p *Plan) ExpandHeredoc(content string, variables Variables) (string, error) {
	lexer := shell.NewLex('\\')
	lexer.SkipProcessQuotes = true
	return expand(lexer, content, variables)
}

// expand refuses a text that would grow too long before it has grown.
func expand(lexer *shell.Lex, text string, variables Variables) (string, error) {
	values := &boundedVariables{Variables: variables, left: maxValuesBytes}
	expanded, _, err := lexer.ProcessWord(text, values)
	if values.left < 0 {
		return "", fmt.Errorf("its variables add more than %d KiB to a value", maxValuesBytes>>10)
	}
	return expanded, err
}

type boundedVariables struct {
	Variables
	left int
}

func (v *boundedVariables) Get(name string) (string, bool) {
	value, isSet := v.Variables.Get(name)
	if v.left -= len(value); v.left < 0 {
		return "", isSet
	}
	return value, isSet
}

// maxValuesBytes is the most that Linux takes for one argument or variable.
const maxValuesBytes = 128 << 10

// Declare adds the variables of an ARG to args. Their defaults may name those that are visible.
func (p *Plan) Declare(command *instructions.ArgCommand, args, visible Variables, buildArgs map[string]string) error {
	for _, arg := range command.Args {
		value, isSet := buildArgs[arg.Key]
		if !isSet && arg.Value != nil {
			expanded, err := p.Expand(*arg.Value, visible)
			if err != nil {
				return err
			}
			value, isSet = expanded, true
		} else if !isSet {
			value, isSet = p.Args[arg.Key]
		}
		if isSet {
			args[arg.Key], visible[arg.Key] = value, value
		}
	}
	return nil
}
