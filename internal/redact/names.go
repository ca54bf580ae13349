package redact

import (
	"slices"
	"strings"
)

// IsSecretName reports whether the name of a variable, flag, header or field says that its value is a credential.
func IsSecretName(name string) bool {
	lower := strings.ToLower(name)
	if strings.HasPrefix(strings.TrimLeft(lower, "-"), "no-") {
		return false
	}
	for _, ending := range []string{
		"password", "passwd", "passphrase", "secret", "token",
		"authorization", "cookie", "sshpass", "storepass", "secret_key_base",
	} {
		if strings.HasSuffix(lower, ending) {
			return true
		}
	}
	switch word := LastWord(name); word {
	case "pass", "pwd":
		return name != "PWD"
	case "key", "apikey", "accesskey", "secretkey", "privatekey":
		kind := strings.TrimRight(lower[:len(lower)-len("key")], "-_.")
		return slices.ContainsFunc(
			[]string{"api", "access", "secret", "private", "account", "master", "signing", "encryption", "license"},
			func(ending string) bool { return strings.HasSuffix(kind, ending) })
	}
	return false
}

// mayBeSecretName reports whether a name often has a credential, and as often something else.
func mayBeSecretName(name string) bool {
	return slices.Contains([]string{"key", "auth", "pat", "jwt", "sig", "signature", "credentials"}, LastWord(name))
}

// LastWord returns the last word of a name in snake, kebab or camel case, in lower case.
func LastWord(name string) string {
	start := len(name)
	for start > 0 && (isLetter(name[start-1]) || isDigit(name[start-1])) {
		start--
		if start > 0 && isUpper(name[start]) && isLower(name[start-1]) {
			break
		}
	}
	return strings.ToLower(name[start:])
}

// LooksLikeToken reports whether a text is too long and too irregular to be a word, a name or a path.
func LooksLikeToken(text string) bool {
	const minBytes, minPlainBytes = 16, 24
	if len(text) < minBytes || strings.ContainsAny(text, " \t\r\n") || strings.ContainsAny(text[:1], "/.~") {
		return false
	}
	humps := 0
	for i := 1; i < len(text); i++ {
		if isUpper(text[i]) && isLower(text[i-1]) {
			humps++
		}
	}
	return humps >= 3 || strings.ContainsAny(text, "0123456789") ||
		len(text) >= minPlainBytes && !strings.ContainsAny(text, "./")
}

func isLower(b byte) bool  { return 'a' <= b && b <= 'z' }
func isUpper(b byte) bool  { return 'A' <= b && b <= 'Z' }
func isDigit(b byte) bool  { return '0' <= b && b <= '9' }
func isLetter(b byte) bool { return isLower(b) || isUpper(b) }

// InName reports whether a byte can be part of the name of a variable, flag, header or field.
func InName(b byte) bool { return isLetter(b) || isDigit(b) || b == '_' || b == '-' || b == '.' }
