package guestapi

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
)

// At its first use of a struct, package json prepares for every type that the struct can hold. For Request and Reply
// that would be a tenth of a short-lived guest's work. So they go field by field, with the same JSON as the result.

func marshal(message any) ([]byte, error) {
	reply, isReply := message.(Reply)
	if !isReply {
		return json.Marshal(message)
	}
	fields := reflect.ValueOf(reply.withNamesSpelt())
	var members [][]byte
	for i := range fields.NumField() {
		field := fields.Field(i)
		if field.IsZero() || field.Kind() == reflect.Slice && field.Len() == 0 {
			continue
		}
		name := jsonName(fields.Type().Field(i))
		if name == "-" {
			continue
		}
		value, err := json.Marshal(field.Interface())
		if err != nil {
			return nil, err
		}
		members = append(members, append([]byte(`"`+name+`":`), value...))
	}
	return []byte("{" + string(bytes.Join(members, []byte(","))) + "}"), nil
}

func unmarshal(payload []byte, message any) error {
	if request, isRequest := message.(*Request); isRequest && unmarshalSoleField(payload, request) {
		return nil
	}
	return json.Unmarshal(payload, message)
}

// unmarshalSoleField reads a request of the usual form, {"name":value}, and reports whether it has that form.
func unmarshalSoleField(payload []byte, request *Request) bool {
	member, opened := bytes.CutPrefix(payload, []byte(`{"`))
	member, closed := bytes.CutSuffix(member, []byte("}"))
	name, value, named := bytes.Cut(member, []byte(`":`))
	if !opened || !closed || !named || string(name) == "-" {
		return false
	}
	fields := reflect.ValueOf(request).Elem()
	for i := range fields.NumField() {
		if jsonName(fields.Type().Field(i)) == string(name) {
			// With a second member, value is not valid JSON, and nothing is stored.
			return json.Unmarshal(value, fields.Field(i).Addr().Interface()) == nil
		}
	}
	return false
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}
