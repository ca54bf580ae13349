package dockerfile

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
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
	return p.expand(p.lexer, word, variables)
}

// ExpandHeredoc replaces the variables in the text of a file, where quotes mean nothing.
func (p *Plan) ExpandHeredoc(content string, variables Variables) (string, error) {
	lexer := shell.NewLex('\\')
	lexer.SkipProcessQuotes = true
	return p.expand(lexer, content, variables)
}

// expand refuses a text that would grow too long before it has grown.
func (p *Plan) expand(lexer *shell.Lex, text string, variables Variables) (string, error) {
	values := &boundedVariables{Variables: variables, worst: len(text), replaced: replacementsIn(text)}
	expanded, _, err := lexer.ProcessWord(text, values)
	p.addedBytes += max(len(expanded)-len(text), 0)
	switch {
	case values.exceeded() || len(expanded)-len(text) > maxValuesBytes:
		return "", fmt.Errorf("its variables add more than %d KiB to a value", maxValuesBytes>>10)
	case p.addedBytes > maxAddedBytes:
		return "", fmt.Errorf("variables add more than %d MiB to the whole file", maxAddedBytes>>20)
	}
	return expanded, err
}

// maxValuesBytes is the most that Linux takes for one argument or variable.
const maxValuesBytes, maxAddedBytes = 128 << 10, 16 << 20

// replacement matches the start of a ${NAME//OLD/NEW}, and also its rest if that is plain text.
var replacement = regexp.MustCompile("\\$\\{([^/{}]+)//([^$}'\"]*[^$}'\"\\\\`]\\})?")

// replacementsIn returns, for each variable of a ${NAME//OLD/NEW}, the most bytes that NEW can have.
func replacementsIn(text string) map[string]int {
	most := map[string]int{}
	for _, match := range replacement.FindAllStringSubmatch(text, -1) {
		most[match[1]] = max(most[match[1]], cmp.Or(len(match[2]), math.MaxInt))
	}
	return most
}

// boundedVariables have no more values once a text has taken too much of them.
type boundedVariables struct {
	Variables
	replaced map[string]int
	// taken is the size of the values so far, and worst the most that the text can have grown to.
	taken, worst int
}

func (v *boundedVariables) exceeded() bool {
	return v.taken > maxValuesBytes || v.worst > maxAddedBytes
}

func (v *boundedVariables) Get(name string) (string, bool) {
	value, isSet := v.Variables.Get(name)
	if !v.exceeded() {
		v.taken += len(value)
		v.worst += len(value) + (len(value)+1)*min(v.replaced[name], v.worst) // each byte may be replaced
	}
	if v.exceeded() {
		return "", isSet
	}
	return value, isSet
}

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

// Undeclared returns, in order, those build arguments that no ARG of any stage names.
func (p *Plan) Undeclared(buildArgs map[string]string) []string {
	left := maps.Clone(buildArgs)
	for name := range p.Args {
		delete(left, name)
	}
	for _, stage := range p.all {
		for _, command := range stage.Commands {
			if declaration, ok := command.(*instructions.ArgCommand); ok {
				for _, arg := range declaration.Args {
					delete(left, arg.Key)
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(left))
}
