package transpiler

import (
	"errors"
	"io"

	"github.com/tdewolff/parse/v2"
	"github.com/tdewolff/parse/v2/js"
)

// A token is a word of JavaScript, with the space and the comments before it.
type token struct {
	kind         js.TokenType
	before, text string
	// depth counts the brackets around it. A bracket itself is outside its pair.
	depth int
}

// statementsOf splits esbuild's output into the statements of its top level, each of which starts a line there.
func statementsOf(code string) ([][]token, error) {
	var statements [][]token
	var last, beforeLast js.TokenType
	input := parse.NewInputString(code)
	lexer := js.NewLexer(input)
	for done, depth, startsLine := 0, 0, true; ; {
		kind, text := lexer.Next()
		start := input.Offset() - len(text)
		if kind == js.DivToken || kind == js.DivEqToken {
			// esbuild puts a space after each operator.
			if code[input.Offset()] != ' ' || !endsOperand(last) && beforeLast != js.DotToken {
				kind, text = lexer.RegExp()
			}
		}
		isCloser := false
		switch kind {
		case js.ErrorToken:
			if errors.Is(lexer.Err(), io.EOF) {
				return statements, nil
			}
			return nil, lexer.Err()
		case js.LineTerminatorToken:
			startsLine = true
			continue
		case js.CommentToken, js.CommentLineTerminatorToken:
			continue
		case js.WhitespaceToken:
			startsLine = startsLine && code[start-1] != '\n'
			continue
		case js.CloseBraceToken, js.CloseBracketToken, js.CloseParenToken, js.TemplateEndToken:
			depth--
			isCloser = true
		default:
		}
		if startsLine && depth == 0 && !isCloser {
			statements = append(statements, nil)
		}
		current := &statements[len(statements)-1]
		*current = append(*current, token{kind: kind, before: code[done:start], text: string(text), depth: depth})
		if kind == js.OpenBraceToken || kind == js.OpenBracketToken || kind == js.OpenParenToken ||
			kind == js.TemplateStartToken {
			depth++
		}
		done, startsLine, last, beforeLast = input.Offset(), false, kind, last
	}
}

// endsOperand reports whether a slash after such a token divides, and does not start a regular expression.
func endsOperand(kind js.TokenType) bool {
	switch kind {
	case js.CloseParenToken, js.CloseBracketToken, js.CloseBraceToken, js.IncrToken, js.DecrToken,
		js.StringToken, js.TemplateToken, js.TemplateEndToken, js.RegExpToken, js.PrivateIdentifierToken,
		js.ThisToken, js.NullToken, js.TrueToken, js.FalseToken:
		return true
	default:
		return js.IsIdentifier(kind) || js.IsNumeric(kind)
	}
}
