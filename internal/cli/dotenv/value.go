package dotenv

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
)

var (
	// A shell keeps \n, \r and \t as they are, but .env files use them for keys of several lines.
	escapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`, `\$`, `$`, "\\`", "`", "\\\n", "")
	escaped = regexp.MustCompile(`\\(?s:.)`)
	// expansion matches what a shell would replace, and captures a variable's name.
	expansion    = regexp.MustCompile(`\$([A-Za-z_]\w*)|\$[{(\[\d$?!#*@-]|\x60`)
	command      = regexp.MustCompile(`^[ \t]*(?:[a-z./~<][\w./-]*[ \t]|[a-z]+$|[.~]*/)`)
	urlWithQuery = regexp.MustCompile(`^[a-z][\w+.:-]*://[^?&]*\?[^&]*(?:&[^&]+)+$`)
	braceList    = regexp.MustCompile(`\{.*(?:,|\.\.).*\}`)
)

var (
	errInvisible = errors.New("it has an invisible character, such as a no-break space; " +
		"delete that, or put it within quotes if it is a part of the value")
	errExpansion = errors.New("a shell would expand a variable or run a command in it, and nothing is expanded here; " +
		"write out the value, or put it in single quotes to keep it as it is")
)

// entry works out an assignment's value. isVariable reports whether the file assigns to a name.
func (a assignment) entry(isVariable func(name string) bool) Entry {
	e := Entry{Name: a.name, Value: a.text, Line: a.line}
	switch a.quote {
	case 0:
		e.KeepsDollar, e.Problem = checkExpansions(a.text, isVariable)
		if e.Problem == nil {
			e.Problem = checkBare(a.text)
		}
	case '"':
		e.Value = escapes.Replace(a.text)
		joined := strings.ReplaceAll(a.text, "\\\n", "")
		e.KeepsDollar, e.Problem = checkExpansions(escaped.ReplaceAllString(joined, " "), isVariable)
	case '`':
		if command.MatchString(a.text) {
			e.Problem = errExpansion
		}
	}
	if strings.Contains(a.text, "\x00") {
		e.Problem = errors.New("it has a NUL, which no variable can hold")
	}
	if e.Problem != nil {
		e.Value, e.KeepsDollar = "", false
	}
	return e
}

// checkExpansions refuses what is meant to be expanded. Any other "$" is a part of a password or a hash, and is kept.
func checkExpansions(text string, isVariable func(name string) bool) (keepsDollar bool, err error) {
	for _, match := range expansion.FindAllStringSubmatch(text, -1) {
		found, name := match[0], match[1]
		switch {
		case found == "`" || found == "${" || found == "$(" || found == "$[":
			return false, errExpansion
		case name != "" && (isVariable(name) || name == strings.ToUpper(name) || strings.HasPrefix(text, found)):
			return false, errExpansion
		}
		keepsDollar = true
	}
	return keepsDollar, nil
}

// checkBare refuses a value without quotes that a shell would not take as it is, or that a word processor has changed.
func checkBare(text string) error {
	const advice = "; put the value in single quotes"
	switch {
	case strings.ContainsFunc(text, isInvisible):
		return errInvisible
	case strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII && unicode.Is(unicode.Quotation_Mark, r) }):
		return errors.New(`it has curly quotes; replace them with ' or "`)
	case strings.ContainsAny(text, " \t"):
		return errors.New("a shell would end its value at a space" + advice)
	case strings.ContainsAny(text, `'"\`):
		return errors.New("a shell would drop a quote or a backslash from it; put quotes around the whole value")
	case strings.ContainsAny(text, ";|<>()") || strings.Contains(text, "&") && !urlWithQuery.MatchString(text):
		return errors.New("a shell would end its value at one of ; & | < > ( )" + advice)
	case strings.HasPrefix(text, "~") || strings.Contains(text, ":~") || braceList.MatchString(text):
		return errors.New("a shell would expand a ~ or braces in it" + advice)
	}
	return nil
}

func isInvisible(r rune) bool { return r != '\t' && !unicode.IsPrint(r) }
