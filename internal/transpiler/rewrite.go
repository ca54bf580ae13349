package transpiler

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tdewolff/parse/v2/js"
)

// rewrite turns a module into a script whose names are variables, which outlast it and can be declared again.
// Each line stays where it is, so the source map still holds.
func rewrite(module string) (script string, endsInExpression bool, err error) {
	statements, err := statementsOf(module)
	var out strings.Builder
	for _, s := range statements {
		if kept := slices.IndexFunc(s, func(t token) bool { return t.text == keeper }); kept > 0 {
			s = slices.Delete(s, kept-1, kept+1)
		}
		if len(s) > 1 || s[0].kind != js.SemicolonToken {
			endsInExpression = isExpression(s)
		}
		rewriteImportExpressions(s)
		rewriteStatement(s)
		for _, t := range s {
			out.WriteString(t.before + t.text)
		}
	}
	return out.String(), endsInExpression, err
}

func kindAt(s []token, i int) js.TokenType {
	if i < 0 || i >= len(s) {
		return js.ErrorToken
	}
	return s[i].kind
}

func isExpression(s []token) bool {
	switch next := kindAt(s, 1); s[0].text {
	case "var", "const", "export", "function", "class", "if", "else", "for", "while", "do", "try", "switch", "{":
		return false
	case "import":
		return next == js.OpenParenToken || next == js.DotToken
	case "async":
		return next != js.FunctionToken
	case "let", "using":
		return !declares(s)
	default:
		return next != js.ColonToken // a label
	}
}

// declares reports whether a statement's first word, which could also be a variable's name, starts a declaration.
func declares(s []token) bool {
	next := kindAt(s, 1)
	isPattern := (next == js.OpenBraceToken || next == js.OpenBracketToken) && s[1].before != ""
	return isPattern || js.IsIdentifier(next) || next == js.YieldToken || next == js.AwaitToken
}

// rewriteImportExpressions replaces import() and import.meta, which a script lacks, with the driver's.
func rewriteImportExpressions(s []token) {
	for i, t := range s {
		if t.kind != js.ImportToken || kindAt(s, i-1) == js.DotToken || kindAt(s, i-1) == js.OptChainToken {
			continue
		}
		closer := i + 2 + slices.IndexFunc(s[min(i+2, len(s)):], func(u token) bool { return u.depth == t.depth })
		if kindAt(s, i+1) == js.DotToken {
			s[i].text = "_sublet"
		} else if kindAt(s, i+1) == js.OpenParenToken && kindAt(s, closer+1) != js.OpenBraceToken { // or it is a method
			s[i].text = "_sublet.load"
		}
	}
}

func rewriteStatement(s []token) {
	switch s[0].text {
	case "import":
		call := importAsCall(s)
		blank(s)
		s[0].text = call
	case "export":
		rewriteExport(s)
	case "const":
		s[0].text = "var  "
	case "let":
		if !declares(s) {
			return
		}
		s[0].text = "var"
		// A variable with no value would keep that of an earlier cell.
		for i := 1; i+1 < len(s); i++ {
			isFirstOfItsPart := i == 1 || s[i-1].kind == js.CommaToken && s[i-1].depth == 0
			if isFirstOfItsPart && s[i+1].depth == 0 && (s[i+1].kind == js.CommaToken || i+2 == len(s)) {
				s[i].text += " = void 0"
			}
		}
	case "class":
		s[0].text = "var " + s[1].text + " = class"
		s[len(s)-1].text += ";"
	}
}

func blank(s []token) {
	for i := range s {
		s[i].text = strings.Repeat(" ", len(s[i].text))
	}
}

// rewriteExport keeps what an export declares.
func rewriteExport(s []token) {
	switch {
	case s[1].kind == js.OpenBraceToken || s[1].kind == js.MulToken:
		blank(s)
	case s[1].kind == js.DefaultToken && (s[2].kind != js.ClassToken && s[2].kind != js.FunctionToken ||
		!js.IsIdentifier(kindAt(s, 3))):
		s[0].text, s[1].text = "exports.default", "="
		s[len(s)-1].text += ";"
	case s[1].kind == js.DefaultToken:
		blank(s[:2])
		rewriteStatement(s[2:])
	default:
		blank(s[:1])
		rewriteStatement(s[1:])
	}
}

// importAsCall returns what does the work of an import statement, on one line.
func importAsCall(s []token) string {
	from := slices.IndexFunc(s, func(t token) bool { return t.kind == js.StringToken && t.depth == 0 })
	options := "void 0"
	if attributes := s[from+1 : len(s)-1]; len(attributes) > 0 {
		options = "{ with: " + joined(attributes[1:]) + " }"
	}
	var namespace string
	var named []string
	for clause := s[1:max(from-1, 1)]; len(clause) > 0; {
		switch first := clause[0]; {
		case first.kind == js.MulToken:
			namespace, clause = clause[2].text, clause[3:]
		case first.kind == js.CommaToken || first.kind == js.OpenBraceToken || first.kind == js.CloseBraceToken:
			clause = clause[1:]
		case first.depth == 0:
			named, clause = append(named, "default: "+first.text), clause[1:]
		case kindAt(clause, 1) == js.AsToken:
			named, clause = append(named, first.text+": "+clause[2].text), clause[3:]
		default:
			named, clause = append(named, first.text), clause[1:]
		}
	}
	module := fmt.Sprintf("await _sublet.load(%s, %s)", s[from].text, options)
	declarators := fmt.Sprintf("{ %s } = _sublet.exportsOf(%s, %s)", strings.Join(named, ", "), module, s[from].text)
	if namespace != "" {
		declarators += fmt.Sprintf(", %s = %s", namespace, module)
	}
	return "var " + declarators + ";"
}

func joined(tokens []token) string {
	var text strings.Builder
	for _, t := range tokens {
		text.WriteString(t.text + " ")
	}
	return text.String()
}
