package op

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// setEntries is [Argument.set] for an array of objects.
func (a *Argument) setEntries(field reflect.Value, raw json.RawMessage) (bool, *api.Error) {
	var entries []json.RawMessage
	if json.Unmarshal(raw, &entries) != nil {
		return false, a.mustBeEntries()
	}
	if len(entries) == 0 {
		return false, nil
	}
	if int64(len(entries)) > a.Max {
		return false, api.Errorf(api.TooLarge, "%s has more than its limit of %d entries", a.Name, a.Max)
	}
	values := reflect.MakeSlice(field.Type(), len(entries), len(entries))
	for i, entry := range entries {
		if problem := a.setEntry(values.Index(i), fmt.Sprintf("%s[%d]", a.Name, i), entry); problem != nil {
			return false, problem
		}
	}
	field.Set(values)
	return true, nil
}

// setEntry fills one entry, which its errors call by the given name.
func (a *Argument) setEntry(entry reflect.Value, name string, raw json.RawMessage) *api.Error {
	var given map[string]json.RawMessage
	if json.Unmarshal(raw, &given) != nil {
		return a.mustBeEntries()
	}
	known := a.fieldNames()
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(known, key) {
			return api.Errorf(api.InvalidArgument,
				"%s has the unknown field %.64q; its fields are %s", name, key, strings.Join(known, ", "))
		}
	}
	for _, f := range a.Fields {
		value := given[f.Name]
		f.Name = name + "." + f.Name
		present, problem := f.set(entry.FieldByIndex(f.index), value)
		if problem != nil {
			return problem
		}
		if !present && f.Required {
			return api.Errorf(api.InvalidArgument, "%s is required", f.Name)
		}
	}
	return nil
}

func (a *Argument) fieldNames() []string { return ObjectSchema(a.Fields).PropertyOrder }

func (a *Argument) mustBeEntries() *api.Error {
	return a.mustBe("an array of objects with the fields %s", strings.Join(a.fieldNames(), ", "))
}
