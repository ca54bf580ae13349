package dockerfile

import (
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
)

// An input is a path that an instruction reads, with its variables left in. from is empty for the build context.
type input struct{ from, path string }

func inputsOf(command instructions.Command) (inputs []input) {
	switch c := command.(type) {
	case *instructions.CopyCommand:
		for _, source := range c.SourcePaths {
			inputs = append(inputs, input{c.From, source})
		}
	case *instructions.AddCommand:
		for _, source := range c.SourcePaths {
			if !IsURL(source) {
				inputs = append(inputs, input{path: source})
			}
		}
	case *instructions.RunCommand:
		mounts := unexpandedMounts(c)
		if mounts == nil {
			mounts = instructions.GetMounts(c) // each of which then reads as a bind of everything
		}
		for _, m := range mounts {
			if m.Type == instructions.MountTypeBind || strings.Contains(string(m.Type), "$") {
				inputs = append(inputs, input{m.From, m.Source})
			}
		}
	}
	return inputs
}

// ContextPaths returns files and folders of the build context beyond which the plan reads nothing, but through a link.
// They are clean and relative, and "." is all of it. Only the last name of each can have wildcards.
func (p *Plan) ContextPaths() (paths []string) {
	for _, stage := range p.Stages {
		for _, command := range stage.Commands {
			for _, in := range inputsOf(command) {
				if in.from == "" {
					paths = append(paths, knownPart(in.path))
				}
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func knownPart(source string) string {
	// A variable can hold "..", and a wildcard can stand for a folder that has a link to anywhere.
	if strings.ContainsAny(source, "$\"'\\`") || strings.ContainsAny(path.Dir(path.Clean(source)), "*?[") {
		return "."
	}
	return path.Join(".", path.Join("/", source))
}
