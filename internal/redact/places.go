package redact

import (
	"slices"
	"strings"
)

// hideLogin hides the password of user:password, and a user that is a token.
func (s *scanner) hideLogin(from, to int) {
	login := s.text[from:to]
	if isHarmless(login) {
		return
	}
	user, password, hasPassword := strings.Cut(login, ":")
	if strings.HasPrefix(login, maskPrefix) {
		user, password, hasPassword = strings.Cut(login, "]:")
		user += "]"
	}
	isAddress := strings.Contains(user, "@") || strings.Contains(user, "%40")
	if LooksLikeToken(user) && !isAddress || password == "x-oauth-basic" {
		s.hide(from, from+len(user))
	}
	if hasPassword {
		s.hide(to-len(password), to)
	}
}

// flag hides the argument of a flag, unless "=" joins the two.
func (s *scanner) flag(start, end int) {
	flag := s.text[start:end]
	next := s.skip(end, " \t")
	isShort := !strings.HasPrefix(flag, "--")
	isMySQL := strings.HasPrefix(s.program, "mysql") || s.program == "mariadb"
	takesPassword := flag == "-a" && s.program == "redis-cli" ||
		flag == "-p" && (s.program == "sshpass" || s.program == "login" || s.program == "mongosh")
	switch {
	case s.program == "curl" && (flag == "--user" || flag == "--proxy-user"):
		s.hideLogin(s.valueAt(s.skip(end, " \t="), 0))
	case s.program == "curl" && isShort:
		// Flags that take no argument can come first, as in -sSu.
		if at := s.skip(start+1, "sSLfkivI"); at < end && s.text[at]|0x20 == 'u' {
			s.hideLogin(s.valueAt(s.skip(at+1, " \t"), 0))
		}
	case (isMySQL || s.program == "sshpass" && flag != "-p") && strings.HasPrefix(flag, "-p"):
		s.hide(s.valueAt(start+len("-p"), 0))
	case next == end || next == len(s.text) || s.text[next] == '-' || startsReference(s.text[next:]):
	case takesPassword || flag == "--oauth2-bearer" || IsSecretName(flag):
		// A message that names a flag goes on with a word such as these.
		from, to := s.valueAt(next, 0)
		if !slices.Contains([]string{"or", "and", "to", "is", "with", "flag"}, s.text[from:to]) {
			s.hide(from, to)
		}
	}
	if s.program == "sshpass" && (strings.HasPrefix(flag, "-p") || flag == "-e" || flag == "-f") {
		s.program = "" // later flags are those of ssh
	}
}

// assignment hides the value in name=value, "name": "value" and Name: value.
func (s *scanner) assignment(start, end int) {
	separator := s.skip(s.skip(end, quoting), " \t")
	if separator == len(s.text) {
		return
	}
	name := s.text[start:end]
	sign := s.text[separator]
	if s.previous == "set" && separator > end && strings.Contains(name, "_") && InName(sign) && IsSecretName(name) {
		s.hide(s.valueAt(separator, 0)) // as in aws configure set NAME VALUE
		return
	}
	// In SQL, a password follows these words as a string.
	inSQL := name == "PASSWORD" || strings.EqualFold(s.previous+" "+name, "identified by") ||
		strings.EqualFold(s.previous+" "+name, "with password")
	if inSQL && sign == '\'' && s.text[end] == ' ' {
		s.hide(s.valueAt(separator, 0))
	}
	if sign != '=' && sign != ':' {
		return
	}
	isCertain := IsSecretName(name)
	after := s.skip(separator+1, " \t")
	if !isCertain && !mayBeSecretName(name) || after == len(s.text) || startsReference(s.text[after:]) ||
		s.text[after] == '=' || strings.HasPrefix(s.text[separator:], "://") {
		return
	}
	before := s.text[:start]
	startsLine := strings.HasSuffix(before, "\n")
	isQuoted := strings.IndexByte(quoting, s.text[after]) >= 0
	enclosing := byte(0)
	// After sh -c, the quotes hold a whole script.
	isScript := s.previous == "-c" || s.previous == "-lc" || s.previous == "-ec"
	if separator == end && !isScript && (strings.HasSuffix(before, `"`) || strings.HasSuffix(before, "'")) {
		enclosing = s.text[start-1]
	}
	switch word := LastWord(name); {
	case !isCertain:
		s.hideIfToken(after)
	case sign == ':' && word == "authorization":
		s.hideAuthorization(after, enclosing)
	case sign == '=' && name == "password" && startsLine && s.followsGitField(start):
		s.hide(separator+1, s.realLineEnd(separator+1))
	case sign == '=' && name == "npassword" && strings.HasSuffix(before, `\`) &&
		strings.Contains(s.text[separator:], `\n`):
		// The same in printf's format.
		if end := s.lineEnd(separator+1, len(s.text)); !holdsCommands(s.text[separator+1 : end]) {
			s.hide(separator+1, end)
		} else {
			s.hide(s.valueAt(after, 0))
		}
	case sign == '=' && separator == end && after > separator+1: // NAME= command
	case isQuoted:
		s.hide(s.valueAt(after, enclosing))
	case sign == ':':
		// A header, or a line of YAML. In a sentence such as "bad token: expired" there is none.
		indented := strings.TrimRight(before, " ")
		if enclosing != 0 || strings.Contains(name, "-") || indented == "" || strings.HasSuffix(indented, "\n") {
			s.hide(s.valueAt(after, enclosing))
		}
	case separator > end || strings.HasSuffix(before, "(") || strings.HasSuffix(before, ", "):
		s.hideIfToken(after) // it may be code, where a literal has quotes
	default:
		s.hide(s.valueAt(after, enclosing))
	}
}

// hideIfToken hides the value at an offset if it looks like a token and not like an expression or a file.
func (s *scanner) hideIfToken(at int) {
	from := s.skip(at, quoting)
	if strings.HasPrefix(s.text[from:], "base64:") {
		from += len("base64:")
	}
	to := from
	for to < len(s.text) && (InName(s.text[to]) || strings.IndexByte("+/%", s.text[to]) >= 0) {
		to++
	}
	value := s.text[from:to]
	extension := len(value) - strings.LastIndexByte(value, '.')
	if LooksLikeToken(value) && extension > len(".json") && s.skip(to, "([") == to {
		s.hide(from, s.skip(to, "="))
	}
}

// hideAuthorization keeps the scheme of an Authorization header.
func (s *scanner) hideAuthorization(at int, enclosing byte) {
	from := s.skip(at, quoting)
	to := from
	for to < len(s.text) && isLetter(s.text[to]) {
		to++
	}
	if credentials := s.skip(to, " "); to > from && credentials > to && !s.endsWord(credentials) {
		if from > at && s.text[from-1] != '\\' {
			enclosing = s.text[from-1]
		}
		at = credentials
	}
	if !startsReference(s.text[at:]) {
		s.hide(s.valueAt(at, enclosing))
	}
}

// followsGitField reports whether the line before an offset is input for git credential, whose values fill their lines.
func (s *scanner) followsGitField(start int) bool {
	line := s.text[strings.LastIndexByte(s.text[:start-1], '\n')+1 : start]
	return strings.Contains(line, "username=") || strings.Contains(line, "host=")
}

func (s *scanner) realLineEnd(from int) int {
	if length := strings.IndexAny(s.text[from:], "\r\n"); length >= 0 {
		return from + length
	}
	return s.wordEnd(from)
}
