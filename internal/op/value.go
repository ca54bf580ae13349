package op

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// set stores a JSON value in field, and reports whether there was one. Its
// errors never repeat the value, which may be a secret.
func (a *Argument) set(field reflect.Value, raw json.RawMessage) (present bool, problem *api.Error) {
	if raw == nil || string(raw) == "null" {
		return false, nil
	}
	var content string
	isString := raw[0] == '"' && json.Unmarshal(raw, &content) == nil
	if a.Kind == String {
		if !isString {
			return false, a.mustBe("a string")
		}
		if a.isTime {
			return content != "", a.setTime(field, content)
		}
		field.SetString(content)
		if content == "" {
			return a.emptyIsSet, nil
		}
		return true, a.checkString(content)
	}

	// Many clients send every value as a string.
	if isString {
		if raw = json.RawMessage(strings.TrimSpace(content)); len(raw) == 0 && a.emptyIsSet {
			raw = json.RawMessage("[]") // as absent, it would grant everything
		} else if len(raw) == 0 || string(raw) == "null" {
			return false, nil
		}
	}
	switch a.Kind {
	case Integer:
		return true, a.setInteger(field, string(raw))
	case Boolean:
		return true, a.setBoolean(field, string(raw))
	case Array:
		if a.Fields != nil {
			return a.setEntries(field, raw)
		}
		return a.setArray(field, raw)
	default:
		return a.setObject(field, raw)
	}
}

func (a *Argument) checkString(value string) *api.Error {
	switch {
	case a.Enum != nil && !slices.Contains(a.Enum, value):
		return a.mustBe("one of: %s", strings.Join(a.Enum, ", "))
	case int64(len(value)) > a.Max:
		return api.Errorf(api.TooLarge, "%s is longer than its limit of %d bytes", a.Name, a.Max)
	case !a.isContent && strings.Contains(value, "\x00"):
		return a.mustBe("free of NUL characters")
	}
	return nil
}

func (a *Argument) setTime(field reflect.Value, text string) *api.Error {
	if text == "" {
		return nil
	}
	// The zero time would stand for none, and a record keeps no year past 9999.
	t, err := time.Parse(time.RFC3339, text)
	if err != nil || t.Unix() < 0 || t.UTC().Year() > 9999 {
		return a.mustBe("a time from 1970 on in RFC 3339, such as 2030-01-31T09:00:00Z")
	}
	field.Set(reflect.ValueOf(t.UTC().Truncate(time.Microsecond)))
	return nil
}

// waitsOn has, by argument, the tool that goes on waiting. To repeat the call itself could run a command twice.
var waitsOn = map[string]string{"wait": "executor_job", "wait_ms": "rent_get_process_output"}

func (a *Argument) setInteger(field reflect.Value, text string) *api.Error {
	number, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || !json.Valid([]byte(text)) || number != math.Trunc(number):
		return a.mustBe("an integer (a whole number)")
	case number < float64(a.Min) && a.Max == maxInteger:
		return a.mustBe("at least %d", a.Min)
	case number > float64(a.Max) && waitsOn[a.Name] != "":
		return a.mustBe("from %d to %d; to wait longer, follow this call with %s, as often as it takes", a.Min, a.Max, waitsOn[a.Name])
	case number < float64(a.Min) || number > float64(a.Max):
		return a.mustBe("from %d to %d", a.Min, a.Max)
	}
	allocated(field).SetInt(int64(number))
	return nil
}

func (a *Argument) setBoolean(field reflect.Value, text string) *api.Error {
	value := strings.EqualFold(text, "true") // Python writes True
	if !value && !strings.EqualFold(text, "false") {
		return a.mustBe("a boolean (true or false)")
	}
	allocated(field).SetBool(value)
	return nil
}

// allocated returns the place for a value. A pointer tells an absent argument from a zero one.
func allocated(field reflect.Value) reflect.Value {
	if field.Kind() != reflect.Pointer {
		return field
	}
	field.Set(reflect.New(field.Type().Elem()))
	return field.Elem()
}

func (a *Argument) setArray(field reflect.Value, raw json.RawMessage) (bool, *api.Error) {
	var entries []*string
	if json.Unmarshal(raw, &entries) != nil || slices.Contains(entries, nil) {
		return false, a.mustBe("an array of strings")
	}
	var values []string
	if a.emptyIsSet {
		values = []string{}
	}
	for _, entry := range entries {
		if problem := a.checkEntry(len(entries), *entry); problem != nil {
			return false, problem
		}
		values = append(values, *entry)
	}
	field.Set(reflect.ValueOf(values))
	return values != nil, nil
}

func (a *Argument) setObject(field reflect.Value, raw json.RawMessage) (bool, *api.Error) {
	wrongType := func() *api.Error { return a.mustBe(`an object whose values are strings, such as {"NAME": "value"}`) }
	var entries map[string]json.RawMessage
	if json.Unmarshal(raw, &entries) != nil {
		var list []json.RawMessage
		if json.Unmarshal(raw, &list) == nil && len(list) == 0 {
			return false, nil // an empty object, in languages that have one type for both
		}
		return false, wrongType()
	}
	values := map[string]string{}
	for name, entry := range entries {
		value := string(entry) // which is right for a number or a boolean
		switch entry[0] {
		case 'n':
			continue
		case '{', '[':
			return false, wrongType()
		case '"':
			_ = json.Unmarshal(entry, &value) // it has been parsed once
		}
		if problem := a.checkEntry(len(entries), name+value); problem != nil {
			return false, problem
		}
		values[name] = value
	}
	if len(values) > 0 {
		field.Set(reflect.ValueOf(values))
	}
	return len(values) > 0, nil
}

func (a *Argument) checkEntry(count int, entry string) *api.Error {
	switch {
	case int64(count) > a.Max:
		return api.Errorf(api.TooLarge, "%s has more than its limit of %d entries", a.Name, a.Max)
	case len(entry) > a.entryBytes:
		return api.Errorf(api.TooLarge, "%s has an entry that is longer than the limit of %d bytes", a.Name, a.entryBytes)
	case strings.Contains(entry, "\x00"):
		return a.mustBe("free of NUL characters")
	}
	return nil
}

func (a *Argument) mustBe(format string, args ...any) *api.Error {
	return api.Errorf(api.InvalidArgument, "%s must be %s", a.Name, fmt.Sprintf(format, args...))
}
