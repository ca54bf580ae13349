package text

import (
	"bytes"
	"encoding/json"
)

// JSON returns a value as one line with no line end. Unlike [json.Marshal], it leaves <, > and & as they are,
// so markup stays readable and does not grow.
func JSON(value any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n")), err
}
